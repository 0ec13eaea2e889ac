//! The arithmetic of the memory budget.
//!
//! A worker cannot be held back in the middle of a motion, so a client's turn is charged in advance
//! for as many workers as it can have, each as large as any yet seen of its trace. Checkpoints get
//! what is left, but more clients are not let in at the price of all of them.

/// Each trace with a client at work keeps so many workers ready for the next step.
const SPARE_WORKERS: u64 = 2;
/// One part in so many of the budget is for what grows between two measurements.
const PARTS_PER_HEADROOM: u64 = 8;
/// Checkpoints can hold one part in so many against clients that wait and against idle files.
const PARTS_PER_CHECKPOINTS: u64 = 3;
/// The workers of one search take at most one part in so many.
const PARTS_PER_SEARCH: u64 = 4;

/// What one open file takes, in bytes where it is a size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    /// Whether a client has it open, or it is being indexed.
    pub is_active: bool,
    pub is_indexing: bool,
    /// The clients whose turn it is.
    pub turns: u64,
    /// The workers that one search runs.
    pub searchers: u64,
    pub worker_size: u64,
    pub runners: u64,
    pub sandboxes: u64,
    pub checkpoints: u64,
}

impl Account {
    /// What it needs apart from checkpoints.
    fn workers(&self) -> u64 {
        let spares = if self.turns > 0 { SPARE_WORKERS } else { 0 };
        let promised = self.turns * (1 + self.searchers) + spares + u64::from(self.is_indexing);
        self.runners.max(promised.saturating_mul(self.worker_size)).saturating_add(self.sandboxes)
    }
}

/// The budget, and all that is charged to it at one moment.
pub struct Ledger {
    pub budget: u64,
    /// The daemon's own process.
    pub own: u64,
    pub accounts: Vec<Account>,
}

/// How many workers of this size a search may run.
pub fn most_searchers(budget: u64, worker_size: u64) -> usize {
    (budget / PARTS_PER_SEARCH / worker_size.max(1)) as usize
}

impl Ledger {
    fn usable(&self) -> u64 {
        self.budget - self.budget / PARTS_PER_HEADROOM
    }

    fn active(&self) -> impl Iterator<Item = &Account> {
        self.accounts.iter().filter(|account| account.is_active)
    }

    /// All but the checkpoints of active files.
    pub fn committed(&self) -> u64 {
        let cost = |it: &Account| it.workers() + if it.is_active { 0 } else { it.checkpoints };
        self.accounts.iter().map(cost).fold(self.own, u64::saturating_add)
    }

    /// Whether everything fits, with room for checkpoints to grow.
    pub fn fits(&self) -> bool {
        let checkpoints: u64 = self.active().map(|account| account.checkpoints).sum();
        let protected = (2 * checkpoints).min(self.budget / PARTS_PER_CHECKPOINTS);
        self.committed().saturating_add(protected) <= self.usable()
    }

    /// What the checkpoints of each active file may take.
    pub fn checkpoint_share(&self) -> u64 {
        self.usable().saturating_sub(self.committed()) / self.active().count().max(1) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ledger(turns: u64, checkpoints: u64) -> Ledger {
        let account =
            Account { is_active: true, searchers: 2, worker_size: 50, ..Account::default() };
        let accounts = vec![Account { turns, checkpoints, ..account }, account];
        Ledger { budget: 1200, own: 100, accounts }
    }

    #[test]
    fn turns_are_charged_in_advance_and_checkpoints_get_the_rest() {
        assert_eq!(ledger(0, 0).checkpoint_share(), (1050 - 100) / 2);
        assert_eq!(ledger(1, 0).checkpoint_share(), (1050 - 100 - 5 * 50) / 2);
        assert!(ledger(5, 0).fits() && !ledger(6, 0).fits());
    }

    #[test]
    fn checkpoints_hold_their_part_against_more_turns() {
        assert!(ledger(3, 900).fits() && !ledger(4, 900).fits());
    }
}
