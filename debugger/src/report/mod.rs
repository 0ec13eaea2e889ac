//! What failed and where, for people and scripts.
//!
//! A [`Report`] is plain data, gathered once from a session, and its fields are those of its JSON.
//! `document` puts it into words, and `render` writes those as text, Markdown or HTML. All that
//! comes from the program stays text in each of them, and every list has a bound.

mod document;
mod output;
mod render;
mod stacks;

use backspool_trace_format::file::Status;
use serde::Serialize;

pub use render::Markup;

use crate::explain::Finding;
use crate::session::{Failure, Session, process_name};

/// What failed, where, and what the program knew then.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// `trace` or `dump`.
    pub kind: &'static str,
    /// The command that was recorded, or that of the dumped process.
    pub command: String,
    /// How the recorded command ended.
    pub outcome: Option<String>,
    /// Whether it was ended for taking too long.
    pub timed_out: bool,
    /// The process that the rest is about.
    pub process: Process,
    /// What made it fail. There is none if it ended by itself, was killed, or was dumped alive.
    pub failure: Option<Cause>,
    /// The races, deadlocks and inputs that are seen to cause it, the likeliest first.
    pub findings: Vec<Finding>,
    /// The moment of a trace that the stacks are of, as `stopAt` takes it.
    pub position: Option<String>,
    /// Its threads, first the one that failed.
    pub threads: Vec<Thread>,
    /// The end of what a recorded run wrote to stdout and stderr.
    pub output: Option<String>,
    /// What the reader should know of the file, and of what was found for it.
    pub warnings: Vec<String>,
}

/// The process that a report is about.
#[derive(Clone, Debug, Serialize)]
pub struct Process {
    /// Its id in a trace.
    pub id: Option<u32>,
    /// Its id in the kernel.
    pub pid: Option<u32>,
    /// The file name of its program.
    pub name: String,
}

/// What made a process fail.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// Such as `panic`, `std::logic_error` or `SIGSEGV`.
    pub name: String,
    /// The text of the panic, exception or assertion, or what the signal means.
    pub message: Option<String>,
    /// All of it in a sentence.
    pub description: String,
    /// The name of the signal.
    pub signal: Option<String>,
    /// The thread that it happened in.
    pub thread: u32,
    /// The innermost function of the user's.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// The lines around that one.
    pub source: Vec<SourceLine>,
}

/// One line of a source file.
#[derive(Clone, Debug, Serialize)]
pub struct SourceLine {
    /// Its number.
    pub line: u32,
    /// Its text.
    pub text: String,
}

/// One thread and its stack.
#[derive(Clone, Debug, Serialize)]
pub struct Thread {
    /// Its number, from 1.
    pub id: u32,
    /// Its id in the kernel.
    pub tid: u32,
    /// Its name.
    pub name: Option<String>,
    /// Innermost first. Those of a deep recursion are left out, which shows in their indexes.
    pub frames: Vec<Frame>,
    /// How many frames it has in all.
    pub depth: usize,
    /// A thread with the same calls, if so many have them that this one's are left out.
    pub same_as: Option<u32>,
    /// Why the stack stops short, if it does.
    pub incomplete: Option<String>,
}

/// One call.
#[derive(Clone, Debug, Serialize)]
pub struct Frame {
    /// How many calls out from the innermost it is.
    pub index: usize,
    /// Its function, or failing that its place in a module.
    pub function: String,
    /// The next instruction; in a caller, the return address.
    pub address: String,
    /// The file name of its program or library.
    pub module: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// Whether it is an inlined call.
    pub inlined: bool,
    /// Whether it belongs to the system or a standard library. Those show no variables.
    pub runtime: bool,
    /// Whether it was found without unwind tables, so that frames may be missing before it.
    pub guessed: bool,
    /// Its arguments.
    pub arguments: Vec<Variable>,
    /// Its local variables.
    pub locals: Vec<Variable>,
}

/// One variable.
#[derive(Clone, Debug, Serialize)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Its value on one line, or why there is none.
    pub value: String,
}

/// Takes out of the program's text what must not be published.
pub type Redact<'a> = &'a dyn Fn(&str) -> String;

impl Report {
    /// Reports on the moment that `session` stands at. The outcome and findings are left to the caller.
    pub fn of(session: &Session, redact: Redact<'_>) -> Self {
        let (view, timeline) = (session.view(), session.timeline().ok());
        let mut warnings = Vec::new();
        let threads = stacks::threads(session, redact);
        let failure =
            session.failure().map(|failure| Cause::of(session, failure, redact, &mut warnings));
        let output = timeline.map(|timeline| output::last_lines(timeline, redact, &mut warnings));
        let image = timeline.and_then(|timeline| timeline.trace().image(timeline.image()).ok());
        let program = || view.modules.program().map(|program| program.name());
        let command = match timeline {
            Some(timeline) => {
                String::from_utf8_lossy(&timeline.trace().description().command.join(&b' '))
                    .into_owned()
            }
            None => view.target.command().unwrap_or_default().to_owned(),
        };
        Self {
            kind: if timeline.is_some() { "trace" } else { "dump" },
            command: redact(&command),
            outcome: None,
            timed_out: timeline
                .and_then(|timeline| timeline.trace().outcome())
                .is_some_and(|outcome| outcome.status == Status::TimedOut),
            process: Process {
                id: image.map(|image| image.id.0),
                pid: session.pid(),
                name: image.map(process_name).or_else(program).unwrap_or_default(),
            },
            failure,
            findings: Vec::new(),
            position: timeline.map(|timeline| timeline.place(timeline.position()).to_string()),
            threads,
            output: output.filter(|text| !text.is_empty()),
            // Debug files are looked for as stacks need them, so this comes last.
            warnings: [session.warnings(), warnings].concat(),
        }
    }

    /// The report for a reader.
    pub fn render(&self, markup: Markup) -> String {
        markup.render(&document::of(self))
    }
}

impl Cause {
    fn of(
        session: &Session,
        failure: &Failure,
        redact: Redact<'_>,
        warnings: &mut Vec<String>,
    ) -> Self {
        /// How many lines are shown on either side.
        const CONTEXT: u32 = 3;
        let (view, exception) = (session.view(), &failure.exception);
        let frame = stacks::failing_frame(view, failure.thread);
        let place = frame.as_ref().and_then(|frame| frame.place.as_ref());
        let module = frame.as_ref().and_then(|frame| frame.module()?.module());
        let mut lines = Vec::new();
        if let Some((place, module)) = place.zip(module)
            && let Some(source) = module.source(&place.file)
        {
            let warning = source.warning(&place.file);
            let text = String::from_utf8_lossy(&source.text);
            let near =
                (1..).zip(text.lines()).filter(|(line, _)| place.line.abs_diff(*line) <= CONTEXT);
            // Lines of another version would mislead.
            if source.freshness != crate::symbols::SourceFreshness::Different {
                lines.extend(near.map(|(line, text)| SourceLine {
                    line,
                    text: shortened(&redact(text), LINE_WIDTH),
                }));
            }
            warnings.extend(warning);
        }
        Self {
            name: exception.name(),
            message: exception.message.as_deref().map(redact),
            description: redact(&exception.to_string()),
            signal: exception.signal.as_ref().map(crate::dump::Signal::name),
            thread: failure.thread.0,
            function: frame.as_ref().map(|frame| frame.name()),
            file: place.map(|place| place.file.path.display().to_string()),
            line: place.map(|place| place.line),
            source: lines,
        }
    }
}

/// How many characters of a line of source or output, or of a name, are kept.
const LINE_WIDTH: usize = 400;

fn shortened(text: &str, width: usize) -> String {
    text.char_indices()
        .nth(width)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// `text` with what could command a terminal, or reorder what it shows, spelled out as escapes.
/// Line ends and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let is_directional = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_directional || character.is_control() && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
