//! When a turn may read another repository. Whatever it reads, it can repeat on its own item.

use crate::model::snapshot::{Item, Pull};

/// A turn that asks to.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    /// Its repository's `repository_reads` names the other.
    pub is_listed: bool,
    pub is_on_strangers_item: bool,
    /// Anyone can read its own repository.
    pub is_public: bool,
}

/// The error is the reason, in words for the agent.
pub fn may_read(reader: Reader, other_is_private: bool) -> Result<(), &'static str> {
    if !reader.is_listed {
        Err("`repository_reads` does not name it")
    } else if reader.is_on_strangers_item {
        Err("its own item is an outsider's, or from a fork")
    } else if reader.is_public && other_is_private {
        Err("that repository is private and this one is public")
    } else {
        Ok(())
    }
}

pub fn is_strangers(item: &Item, opened_by_trusted: bool) -> bool {
    let is_from_fork = item.pull.as_ref().is_some_and(Pull::is_from_fork);
    is_from_fork || !opened_by_trusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_item_reads_a_listed_repository_and_never_from_public_into_private() {
        for (is_listed, is_on_strangers_item, is_public, other_is_private, is_allowed) in [
            (true, false, false, true, true),
            (true, false, false, false, true),
            (true, false, true, false, true),
            (true, false, true, true, false),
            (true, true, false, false, false),
            (false, false, false, false, false),
        ] {
            let reader = Reader {
                is_listed,
                is_on_strangers_item,
                is_public,
            };
            assert_eq!(
                may_read(reader, other_is_private).is_ok(),
                is_allowed,
                "{reader:?}"
            );
        }
    }
}
