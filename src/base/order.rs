//! Sorting that is quick to compile. The standard library compiles its whole sort anew for each closure, and for each
//! `collect()` into a `BTreeMap`. Here all callers share one copy.

use std::cmp::Ordering;

/// Like the slice's `sort`, `sort_by` and `sort_by_cached_key`. All three are stable.
pub trait Order<T> {
    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }

    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let sources = sorted_indices(self.len(), &|a, b| compare(&self[a], &self[b]));
        permute(sources, &mut |a, b| self.swap(a, b));
    }

    fn order_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        if self.len() < 2 {
            return;
        }
        let keys: Vec<K> = self.iter().map(key).collect();
        let sources = sorted_indices(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
        permute(sources, &mut |a, b| self.swap(a, b));
    }
}

#[inline(never)]
fn sorted_indices(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..length).collect();
    indices.sort_by(|&a, &b| compare(a, b));
    indices
}

/// Swaps until each place has the item that was at its source.
#[inline(never)]
fn permute(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..sources.len() {
        let mut place = start;
        while sources[place] != start {
            let source = std::mem::replace(&mut sources[place], place);
            swap(place, source);
            place = source;
        }
        sources[place] = place;
    }
}

pub trait CollectMap: Iterator + Sized {
    /// Like `collect()`, but inserts each entry instead of sorting them first.
    fn collect_map<M: Default + Extend<Self::Item>>(self) -> M {
        let mut map = M::default();
        map.extend(self);
        map
    }
}

impl<K, V, I: Iterator<Item = (K, V)>> CollectMap for I {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_gives_what_the_standard_library_gives(pairs in prop::collection::vec((0..8u8, any::<u16>()), 0..100)) {
            let [mut expected, mut by_key, mut by_comparison] = [(); 3].map(|()| pairs.clone());
            expected.sort_by_key(|pair| pair.0);
            by_key.order_by_key(|pair| pair.0);
            by_comparison.order_by(|a, b| a.0.cmp(&b.0));
            prop_assert_eq!(&by_key, &expected);
            prop_assert_eq!(&by_comparison, &expected);

            expected.sort();
            by_key.order();
            prop_assert_eq!(by_key, expected);

            prop_assert_eq!(pairs.iter().copied().collect_map::<BTreeMap<_, _>>(), BTreeMap::from_iter(pairs));
        }
    }
}
