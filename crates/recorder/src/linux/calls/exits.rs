//! Chooses where to watch for the ends of a function's calls, with the few slots that there are.
//!
//! The function's own `ret` instructions are best. If it has too many, or ends by jumping to another
//! function, the addresses that it returns to can do. A thread may also get to one of those without a
//! call, after an exception has ended the last one. So each comes with *guards*, on all other ways there.

use std::cmp::Reverse;

use flamewatch_symbols::Boundaries;

/// An address that the function returns to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Site {
    pub address: u64,
    /// `None` if they are not known.
    pub guards: Option<Vec<u64>>,
    /// How many calls have come from it.
    pub calls: u64,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Exits {
    /// In the order in which to set them: a guard comes before its site.
    pub addresses: Vec<u64>,
    pub sites: Vec<u64>,
}

pub(super) fn has_few_returns(function: &Boundaries, slots: usize) -> bool {
    !function.has_tail_calls && function.returns.len() <= slots
}

/// `timed_by_returns` is the share of calls that `ret` instructions alone have timed, if they were tried.
pub(super) fn choose(
    function: &Boundaries,
    sites: &[Site],
    slots: usize,
    timed_by_returns: Option<f64>,
) -> Exits {
    // A tail callee's `ret` counts only for a direct call.
    let of_callees = function.tail_returns.iter().filter(|_| !function.direct_sites.is_empty());
    let returns: Vec<u64> = function.returns.iter().chain(of_callees).copied().collect();
    let mut by_calls: Vec<&Site> = sites.iter().collect();
    by_calls.sort_by_key(|site| (Reverse(site.calls), site.address));
    let (mut exits, mut covered) = (Exits::default(), 0);
    for site in by_calls {
        let Some(guards) = &site.guards else { continue };
        let mut addresses = exits.addresses.clone();
        add_new(&mut addresses, guards.iter().chain([&site.address]));
        if addresses.len() <= slots {
            exits.addresses = addresses;
            exits.sites.push(site.address);
            covered += site.calls;
        }
    }
    let calls: u64 = sites.iter().map(|site| site.calls).sum();
    let covers_all = if calls > 0 { covered == calls } else { exits.sites.len() == sites.len() };
    if covers_all && !exits.sites.is_empty() {
        return exits;
    }
    let hoped = if returns.is_empty() { 0.0 } else { 1.0 };
    if covered as f64 <= timed_by_returns.unwrap_or(hoped) * calls as f64 {
        exits = Exits::default();
    }
    add_new(&mut exits.addresses, &returns);
    exits.addresses.truncate(slots);
    exits
}

fn add_new<'a>(addresses: &mut Vec<u64>, more: impl IntoIterator<Item = &'a u64>) {
    for address in more {
        if !addresses.contains(address) {
            addresses.push(*address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(sites: &[(u64, &[u64], u64)], timed_by_returns: Option<f64>) -> Vec<u64> {
        let function = Boundaries { returns: vec![1, 2, 3, 4, 5], ..Boundaries::default() };
        let site = |&(address, guards, calls): &(_, &[_], _)| Site {
            address,
            guards: Some(guards.into()),
            calls,
        };
        choose(&function, &Vec::from_iter(sites.iter().map(site)), 3, timed_by_returns).addresses
    }

    #[test]
    fn callers_are_watched_if_all_fit_with_their_guards() {
        assert_eq!(chosen(&[(20, &[], 0), (30, &[29], 0)], None), [20, 29, 30]);
        assert_eq!(chosen(&[(20, &[19], 0), (30, &[29], 0)], None), [1, 2, 3]);
        assert_eq!(chosen(&[(20, &[19], 0), (30, &[29], 7)], None), [29, 30]);
        assert_eq!(chosen(&[(20, &[17, 18, 19], 7)], Some(0.0)), [1, 2, 3]);
    }

    #[test]
    fn of_two_partial_choices_the_one_that_times_more_calls_wins() {
        let sites: [(_, &[_], _); 2] = [(20, &[19], 30), (30, &[29], 70)];
        assert_eq!(chosen(&sites, None), [1, 2, 3]);
        assert_eq!(chosen(&sites, Some(0.9)), [1, 2, 3]);
        assert_eq!(chosen(&sites, Some(0.5)), [29, 30, 1]);
    }
}
