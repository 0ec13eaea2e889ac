//! Taking turns with the other clients of a daemon, when memory is too short for all at once.

use backspool_debugger::session::Control;

use super::adapter::Adapter;
use super::client::Request;
use super::error::{RequestError, Result};

/// One client's claim on the memory for replay workers. It has workers only during its turn.
pub trait Turns {
    /// Waits for a turn, unless it has one. Returns false if `control` cancels that. The user is
    /// to hear whatever is given to `tell`.
    fn take(&self, control: &Control, tell: &dyn Fn(&str)) -> bool;

    /// Whether it has the turn.
    fn is_held(&self) -> bool;

    /// Whether the client should make way for others.
    fn is_over(&self, is_quiet: bool) -> bool;

    /// Ends the turn.
    fn give_up(&self);
}

impl Adapter {
    /// Waits until there is memory for `request`.
    pub fn take_turn(&mut self, request: &Request) -> Result<()> {
        let is_free = matches!(request.command.as_str(), "cancel" | "terminate" | "disconnect");
        let turns = self.library.turns().filter(|_| self.session.0.is_some() && !is_free);
        let tell = |text: &str| self.client.print("console", text);
        let is_taken = turns.is_none_or(|turns| turns.take(&self.interruptions.control, &tell));
        is_taken.ok_or(RequestError::Cancelled)
    }

    /// Gives up the turn and its workers, if it is over.
    pub fn offer_turn(&mut self, is_quiet: bool) {
        let library = self.library.clone();
        let is_free_to_go = self.suspended.is_none();
        let Some(turns) = library.turns().filter(|it| is_free_to_go && it.is_over(is_quiet)) else {
            return;
        };
        self.stop_counting();
        self.markings = Default::default();
        self.session.0.iter_mut().for_each(|session| session.rest());
        turns.give_up();
    }

    /// Does what is done while the client is quiet, and says whether to come back for more.
    pub fn use_quiet_time(&mut self) -> bool {
        self.offer_turn(true);
        match self.library.turns().map(Turns::is_held) {
            None => self.mark_collections() || self.count_hits(),
            Some(false) => false,
            Some(true) => {
                _ = self.mark_collections() || self.count_hits();
                true
            }
        }
    }
}
