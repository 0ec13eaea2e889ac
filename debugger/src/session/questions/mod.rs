//! Questions about the whole recording. Each is answered with moments that one can jump to, and
//! leaves the timeline where it stood.

mod calls;
mod copies;
mod hits;
mod notes;
mod origin;
mod overview;
mod question;
mod writes;

use std::fmt;
use std::sync::Arc;

use backspool_trace_format::file::Topics;
use backspool_trace_format::{Position, ThreadId};
pub use question::{Question, QuestionForm};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{BreakpointId, BreakpointSpec, ExceptionKind, Place, Result, Timeline, Trigger};
use crate::stack::Frame;
use crate::symbols::SourcePlace;

/// An answer has no more moments than this.
const MOST_MOMENTS: usize = 1000;
/// The breakpoint that a question sets for itself.
const QUESTION: BreakpointId = BreakpointId(u32::MAX);

/// One moment of an answer.
#[derive(Clone, Debug)]
pub struct Moment {
    /// When.
    pub position: Place,
    /// About how far into the recording that is.
    pub seconds: f64,
    /// Who.
    pub thread: ThreadId,
    /// What.
    pub text: String,
    /// Where in the user's code, if the question took a replay there.
    pub place: Option<SourcePlace>,
}

/// The moments that answer a question, in order of time.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Answer {
    /// The first of them.
    pub moments: Vec<Moment>,
    /// Whether there are more.
    #[serde(rename = "truncated")]
    pub is_cut_short: bool,
}

impl Timeline {
    /// Answers a question. Its expression is evaluated in `frame`, which is of the present moment.
    pub fn ask(&mut self, question: &Question, frame: &Arc<Frame>) -> Result<Answer> {
        let origin = self.position();
        let moments = self.find_moments(question, frame);
        self.remove_breakpoint(QUESTION);
        self.return_to(origin)?;
        let mut moments = moments?;
        let is_cut_short = moments.len() > MOST_MOMENTS;
        moments.truncate(MOST_MOMENTS);
        Ok(Answer { moments, is_cut_short })
    }

    fn find_moments(&mut self, question: &Question, frame: &Arc<Frame>) -> Result<Vec<Moment>> {
        match question {
            Question::LastWrite { expression } => {
                self.last_write(&self.view().watched(expression, frame)?)
            }
            Question::ValueHistory { expression } => {
                self.value_history(&self.view().watched(expression, frame)?)
            }
            Question::Origin { expression } => self.origin(expression, frame),
            Question::Calls { function } => self.calls(function),
            Question::Log { location, message, condition } => {
                let (condition, log_message) = (condition.clone(), message.clone());
                self.hits(
                    location,
                    &BreakpointSpec { condition, log_message, ..Trigger::at(location).into() },
                )
            }
            Question::Output { text } => {
                self.output_lines(self.target.history.clone().notes().about(Topics::OUTPUT), text)
            }
            Question::Exceptions {} => self.exceptions(),
            Question::Events {} => self.nearby_events(),
        }
    }

    fn exceptions(&mut self) -> Result<Vec<Moment>> {
        let history = self.target.history.clone();
        let notes = history
            .notes()
            .about(ExceptionKind::TOPICS)
            .filter(|note| ExceptionKind::of(note).is_some());
        let mut moments = Vec::new();
        for note in notes.take(MOST_MOMENTS + 1) {
            self.seek(note.position)?;
            let text = self.exception_of(note).map(|exception| exception.to_string());
            moments.push(self.moment(note.position, note.thread, text.unwrap_or_default()));
        }
        Ok(moments)
    }

    /// A moment at or next to the present, with the place that the user would be shown.
    fn moment(&self, position: Position, thread: ThreadId, text: String) -> Moment {
        let view = self.view();
        let frame =
            view.focused_stack(thread, None).ok().and_then(|mut stack| stack.shown_frame(view));
        Moment {
            place: frame.and_then(|frame| frame.place.clone()),
            ..self.bare_moment(position, thread, text)
        }
    }

    fn bare_moment(&self, position: Position, thread: ThreadId, text: String) -> Moment {
        Moment {
            position: self.place(position),
            seconds: self.seconds_at(position),
            thread,
            text,
            place: None,
        }
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Moment", 6)?;
        fields.serialize_field("position", &self.position.to_string())?;
        fields.serialize_field("seconds", &self.seconds)?;
        fields.serialize_field("threadId", &self.thread.0)?;
        fields.serialize_field("text", &self.text)?;
        fields.serialize_field(
            "file",
            &self.place.as_ref().map(|it| it.file.path.to_string_lossy()),
        )?;
        fields.serialize_field("line", &self.place.as_ref().map(|it| it.line))?;
        fields.end()
    }
}

/// One numbered line for each moment.
impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (moment, number) in self.moments.iter().zip(1..) {
            let Moment { position, seconds, thread, text, place } = moment;
            let separator = if number > 1 { "\n" } else { "" };
            write!(out, "{separator}#{number} {text}  (")?;
            if let Some(place) = place {
                write!(
                    out,
                    "{}:{}, ",
                    place.file.path.file_name().unwrap_or_default().display(),
                    place.line
                )?;
            }
            write!(out, "thread {thread}, {seconds:.3} s, {position})")?;
        }
        match (self.moments.is_empty(), self.is_cut_short) {
            (true, _) => write!(out, "There is no such moment in the recording."),
            (_, true) => write!(out, "\nThere are more than these {MOST_MOMENTS}."),
            _ => Ok(()),
        }
    }
}
