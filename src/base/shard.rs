//! Splitting work among machines.

use std::{fmt, str::FromStr};

/// `2/4` is the second of four.
#[derive(Clone, Copy)]
pub struct Shard {
    number: usize,
    total: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(number, total)| number.parse().ok().zip(total.parse().ok()));
        let shard = numbers.map(|(number, total)| Self { number, total });
        shard
            .filter(|shard| (1..=shard.total).contains(&shard.number))
            .ok_or("expected a shard like 1/4, from 1/N to N/N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.total)
    }
}

impl Shard {
    /// Whether the item with this index is ours, when items are assigned round-robin.
    pub fn has(self, index: usize) -> bool {
        index % self.total == self.number - 1
    }

    /// Assigns the items in the order of their keys, so that the order in which they are given does not matter.
    pub fn of<T, K: Ord>(self, items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
        let mut numbered: Vec<(usize, T)> = items.into_iter().enumerate().collect();
        numbered.sort_by_cached_key(|(_, item)| key(item));
        let mut chosen: Vec<_> = numbered.into_iter().skip(self.number - 1).step_by(self.total).collect();
        chosen.sort_by_key(|(given, _)| *given);
        chosen.into_iter().map(|(_, item)| item).collect()
    }
}
