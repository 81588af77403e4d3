//! Braid's folders: the home that lists the instances, and each instance's private files.

mod private;
mod registry;
mod removal;

pub use private::{create_folder, fingerprinter, operator_key, prepare, prepare_socket_dir, write_private};
pub use registry::{Home, Instance, Reservation};
pub use removal::remove_all;
