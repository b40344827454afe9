//! Which credentials a journal knows to be one account.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use super::Owner;
use crate::types::digest::Tag;

/// What a journal remembers beside its records. As text it is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fact {
    /// A client had this credential while it declared this account.
    Declared { credential: Tag, account: Tag },
    /// A person said that these credentials or accounts are one.
    Same(Tag, Tag),
    /// An outbox relies on this journal.
    HasOutbox,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declared { credential, account } => write!(f, "declared {credential} {account}"),
            Self::Same(a, b) => write!(f, "same {a} {b}"),
            Self::HasOutbox => f.write_str("outbox"),
        }
    }
}

impl FromStr for Fact {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let tag = |text: &str| text.parse().map_err(drop);
        match text.split(' ').collect::<Vec<_>>()[..] {
            ["declared", a, b] => Ok(Self::Declared { credential: tag(a)?, account: tag(b)? }),
            ["same", a, b] => Ok(Self::Same(tag(a)?, tag(b)?)),
            ["outbox"] => Ok(Self::HasOutbox),
            _ => Err(()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Accounts {
    declared: HashMap<Tag, Vec<Tag>>,
    same: HashMap<Tag, Vec<Tag>>,
}

impl FromIterator<Fact> for Accounts {
    fn from_iter<I: IntoIterator<Item = Fact>>(facts: I) -> Self {
        let mut accounts = Self::default();
        for fact in facts {
            match fact {
                Fact::Declared { credential, account } => {
                    accounts.declared.entry(credential).or_default().push(account);
                }
                Fact::Same(a, b) => {
                    accounts.same.entry(a).or_default().push(b);
                    accounts.same.entry(b).or_default().push(a);
                }
                Fact::HasOutbox => {}
            }
        }
        accounts
    }
}

impl Accounts {
    pub(super) fn are_one(&self, a: &Owner, b: &Owner) -> bool {
        !self.names(a).is_disjoint(&self.names(b))
    }

    /// All that an owner goes by. What its credential has declared counts only if it declares
    /// nothing itself, so that one wrong deploy does not merge two accounts for good.
    fn names(&self, owner: &Owner) -> HashSet<Tag> {
        let credentials = self.with_same(owner.client.into_iter().chain([owner.credential]));
        let declared = credentials.iter().filter_map(|credential| self.declared.get(credential));
        let accounts =
            owner.account.map_or_else(|| declared.flatten().copied().collect(), |it| vec![it]);
        &credentials | &self.with_same(accounts)
    }

    pub(super) fn with_same(&self, tags: impl IntoIterator<Item = Tag>) -> HashSet<Tag> {
        let (mut found, mut next) = (HashSet::new(), Vec::from_iter(tags));
        while let Some(tag) = next.pop() {
            if found.insert(tag) {
                next.extend(self.same.get(&tag).into_iter().flatten());
            }
        }
        found
    }
}
