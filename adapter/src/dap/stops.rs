//! What the client is told when time stands still.

use std::collections::{BTreeMap, HashSet};

use backspool_debugger::session::{Position, Reason, Session, Timeline, Trigger};
use backspool_debugger::target::ThreadId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::error::{RequestError, Result};
use super::modules;
use super::recording::Printer;

/// A description shows beside the thread's name, so it holds no more characters of a message.
const HEADLINE_WIDTH: usize = 200;

/// What the client has been told of this session.
#[derive(Default)]
pub struct Announced {
    threads: BTreeMap<ThreadId, String>,
    modules: BTreeMap<String, Value>,
    warnings: HashSet<String>,
    pub has_stopped: bool,
    /// Whether the client has not looked at the stack since the last motion.
    pub may_seem_running: bool,
    /// Whether the output before the first stop is still to be shown.
    pub owes_output: bool,
    /// The last answer to a question, whose moments `goto` takes by number.
    pub moments: Vec<Position>,
}

impl Announced {
    pub fn threads(&self) -> Value {
        let threads = self.threads.iter().map(|(id, name)| json!({"id": id.0, "name": name}));
        json!({"threads": threads.collect::<Vec<_>>()})
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadArguments {
    thread_id: u32,
}

/// Such as `1.250 s, position 1:52803:0x555555555149`.
pub fn place_in_time(timeline: &Timeline) -> String {
    let position = timeline.position();
    format!("{:.3} s, position {}", timeline.seconds_at(position), timeline.place(position))
}

/// The protocol's reason for the stop, and the user's.
fn reason(session: &Session) -> (&'static str, String) {
    let (reason, words) = match &session.stop().reason {
        Reason::Start => ("entry", "Start of the recording"),
        Reason::End => ("end", "End of the recording"),
        Reason::ThreadBoundary => ("step", "The thread begins or ends here"),
        Reason::Step => ("step", "Step"),
        Reason::Restart => ("restart", "Start of the call"),
        Reason::Jump => ("goto", "Jump"),
        Reason::Paused if session.timeline().is_err() => ("pause", "Dump of a live process"),
        Reason::Paused => ("pause", "Paused"),
        Reason::Exception(exception) => return ("exception", exception.to_string()),
        Reason::Breakpoints { ids, detail } => {
            let first =
                session.timeline().ok().and_then(|timeline| timeline.breakpoint(*ids.first()?));
            let reason = match first.map(|breakpoint| &breakpoint.spec.trigger) {
                Some(Trigger::Function(_)) => "function breakpoint",
                Some(Trigger::Instruction(_)) => "instruction breakpoint",
                Some(Trigger::Data(..)) => "data breakpoint",
                _ => "breakpoint",
            };
            (reason, detail.as_deref().unwrap_or("Breakpoint"))
        }
    };
    (reason, words.to_owned())
}

fn thread_names(session: &Session) -> BTreeMap<ThreadId, String> {
    let named = session.view().target.threads().into_iter().map(|thread| {
        let name = thread.name.unwrap_or_else(|| format!("Thread {}", thread.id));
        let awaited = session.timeline().ok().and_then(|timeline| timeline.awaited(thread.id));
        let awaited = awaited.map(|futex| format!(", waits on {futex}")).unwrap_or_default();
        (thread.id, format!("{name} ({}){awaited}", thread.tid))
    });
    named.collect()
}

impl Adapter {
    pub fn threads(&self) -> Value {
        let threads = self.session.0.as_ref().map(thread_names).unwrap_or_default();
        Announced { threads, ..Announced::default() }.threads()
    }

    /// Ends the life of every reference.
    pub fn forget_moment(&mut self) {
        self.handles.expire();
        self.markings = Default::default();
        self.stacks.clear();
    }

    pub fn announce_continued(&self) -> Result<()> {
        let thread = self.session.get()?.stop().thread;
        self.client.event("continued", json!({"threadId": thread.0, "allThreadsContinued": true}));
        Ok(())
    }

    pub fn announce_stop(&mut self) -> Result<()> {
        self.announce_surroundings()?;
        self.announce_breakpoints();
        let session = self.session.get()?;
        let (stop, timeline) = (session.stop(), session.timeline().ok());
        let (reason, words) = reason(session);
        let headline = words.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut description: String = headline.chars().take(HEADLINE_WIDTH).collect();
        description.extend(timeline.map(|timeline| format!(" (at {})", place_in_time(timeline))));
        let (ids, has_text) = match &stop.reason {
            Reason::Breakpoints { ids, detail } => {
                (Some(ids.iter().map(|id| id.0).collect::<Vec<_>>()), detail.is_some())
            }
            other => (None, matches!(other, Reason::Exception(_))),
        };
        let body = json!({
            "reason": reason,
            "description": description,
            "text": has_text.then_some(words),
            "threadId": stop.thread.0,
            "allThreadsStopped": true,
            "hitBreakpointIds": ids,
            "$__backspool_position": timeline.map(|it| it.place(it.position()).to_string()),
        });
        self.client.event("stopped", body);
        self.announced.has_stopped = true;
        Ok(())
    }

    /// Output, warnings, and the threads and modules that have come or gone.
    fn announce_surroundings(&mut self) -> Result<()> {
        if std::mem::take(&mut self.announced.owes_output)
            && let Ok(timeline) = self.session.get_mut()?.timeline_mut()
        {
            let mut printer = Printer::new(self.client.clone());
            // The stop is of use even where the output cannot be had.
            for written in timeline.recent_output().into_iter().flatten() {
                printer.print(written.stream, &written.bytes);
            }
        }
        let (session, client, announced) = (self.session.get()?, &self.client, &mut self.announced);
        for warning in session.warnings() {
            if announced.warnings.insert(warning.clone()) {
                client.print("console", &format!("warning: {warning}"));
            }
        }
        let threads = thread_names(session);
        for (reason, from, to) in
            [("exited", &announced.threads, &threads), ("started", &threads, &announced.threads)]
        {
            for id in from.keys().filter(|id| !to.contains_key(id)) {
                client.event("thread", json!({"reason": reason, "threadId": id.0}));
            }
        }
        let modules = session
            .view()
            .modules
            .iter()
            .map(|it| (modules::id(it), modules::outline(it)))
            .collect();
        for (reason, from, to) in
            [("removed", &announced.modules, &modules), ("new", &modules, &announced.modules)]
        {
            for (_, module) in from.iter().filter(|(id, _)| !to.contains_key(*id)) {
                client.event("module", json!({"reason": reason, "module": module}));
            }
        }
        (announced.threads, announced.modules) = (threads, modules);
        Ok(())
    }

    pub fn exception_info(&self, arguments: ThreadArguments) -> Result {
        let stop = self.session.get()?.stop();
        let exception = match &stop.reason {
            Reason::Exception(exception) if stop.thread.0 == arguments.thread_id => exception,
            _ => return Err(RequestError::NoException),
        };
        let signal = exception.signal.as_ref();
        let facts = json!({
            "signal": signal.map(|signal| signal.name()),
            "code": signal.and_then(|signal| signal.code_name()).map(|(name, _)| name),
            "faultAddress": signal.and_then(|signal| signal.address).map(|it| it.to_string()),
            "message": exception.message,
        });
        Ok(json!({
            "exceptionId": exception.name(),
            "description": exception.message.clone().unwrap_or_else(|| exception.name()),
            "breakMode": if exception.is_failure { "unhandled" } else { "always" },
            "details": {"message": exception.message, "typeName": exception.type_name},
            "$__lldb_stopReasonExtendedInfo": facts,
            "$__lldb_extendedCrashInformation": exception.is_failure.then_some(&facts),
        }))
    }
}
