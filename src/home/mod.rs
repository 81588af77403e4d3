//! Braid's folders: the home that lists the instances, and each instance's private files.

mod private;
mod registry;

pub use private::{operator_key, prepare, write_private};
pub use registry::{Home, Instance, Reservation};
