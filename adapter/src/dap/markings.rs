//! Finds the way through the long lists and trees on show, before the user opens a far page.

use backspool_debugger::session::Control;
use backspool_debugger::values::Marking;

use super::adapter::Adapter;
use super::errand::Errand;

/// Those of one stop.
#[derive(Default)]
pub struct Markings {
    pub waiting: Vec<Marking>,
    running: Option<Errand<()>>,
}

impl Adapter {
    /// Starts on those that wait, and says whether any is under way.
    pub fn mark_collections(&mut self) -> bool {
        let Markings { waiting, running } = &mut self.markings;
        running.take_if(|errand| errand.is_finished());
        if let (None, false, Some(session)) = (&running, waiting.is_empty(), &self.session.0) {
            let (control, markings) = (Control::default(), std::mem::take(waiting));
            let twin = session.twin(control.clone());
            *running = Some(Errand::start(control, move |control| {
                markings.iter().for_each(|marking| marking.run(twin.view().target, control));
            }));
        }
        running.is_some()
    }
}
