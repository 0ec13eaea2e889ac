//! The debug console: every time-travel action as a command, for editors that have no button for it.

mod commands;

use std::sync::Arc;

use backspool_debugger::session::{Motion, Question, StopAt, View, list_processes};
use backspool_debugger::stack::Frame;
use backspool_debugger::values::Scope;
use commands::{Action, Command};

use super::adapter::{Adapter, Sequel};
use super::error::{RequestError, Result};
use super::extensions::BookmarksArguments;
use super::stops::place_in_time;

/// `backtrace` prints no more frames than this.
const LONGEST_BACKTRACE: usize = 500;

/// A line typed in the console.
pub enum Input<'a> {
    Command(Command, &'a str),
    Expression(&'a str),
}

/// A variable may have a command's name. It wins unless the line starts with a slash, or goes on as
/// no expression could.
pub fn parse<'a>(line: &'a str, view: View<'_>, frame: &Frame) -> Input<'a> {
    let text = line.trim_prefix('/');
    let (word, rest) = text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim()));
    let Some(command) = commands::all().find(|command| command.names.contains(&word)) else {
        return Input::Expression(line);
    };
    let inspector = view.inspector();
    let is_variable = || {
        let scopes = [Scope::Arguments, Scope::Locals, Scope::Statics].into_iter();
        scopes
            .flat_map(|scope| inspector.variables(frame, scope))
            .any(|variable| variable.name == word)
    };
    let is_misused =
        if rest.is_empty() { command.needs_argument() } else { command.argument.is_empty() };
    if text == line
        && (is_misused || is_variable())
        && inspector.evaluate(line, Some(frame)).is_ok()
    {
        return Input::Expression(line);
    }
    if command.action == Action::Print && !is_misused {
        Input::Expression(rest)
    } else {
        Input::Command(command, rest)
    }
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

impl Adapter {
    pub fn run_command(
        &mut self,
        command: Command,
        argument: &str,
        frame: &Arc<Frame>,
    ) -> Result<String> {
        let usage = || RequestError::Usage(format!("{} {}", command.names[0], command.argument));
        if argument.is_empty() && command.needs_argument()
            || !argument.is_empty() && command.argument.is_empty()
        {
            return Err(usage());
        }
        let (session, thread) = (self.session.get()?, frame.physical.thread);
        let view = session.view();
        match command.action {
            Action::Continue(direction) => self.jump(Motion::Continue(direction)),
            Action::Step(direction, stride) => self.jump(Motion::Step(thread, direction, stride)),
            Action::RestartFrame => self.jump(Motion::Restart(frame.clone())),
            Action::Goto => self.jump(self.destination(argument)?),
            Action::Undo => self.jump(Motion::Undo),
            Action::Ask => {
                let question = Question::parse(command.names[0], argument)?;
                let answer = self.ask(&question, frame)?;
                if let (Question::LastWrite { .. }, Some(write)) =
                    (question, answer.moments.first())
                {
                    self.jump(Motion::Jump(StopAt::Place(write.position)))?;
                }
                Ok(answer.to_string())
            }
            Action::Position => Ok(place_in_time(session.timeline()?)),
            Action::Bookmark => {
                let add = (!argument.is_empty()).then(|| argument.to_owned());
                self.bookmarks(BookmarksArguments { add, remove: None })?;
                let timeline = self.session.get()?.timeline()?;
                Ok(lines(
                    timeline
                        .bookmarks
                        .iter()
                        .map(|(name, at)| format!("{name}  {}", timeline.place(*at))),
                ))
            }
            Action::Process if argument.is_empty() => Ok(lines(
                list_processes(session.timeline()?.trace()).iter().map(ToString::to_string),
            )),
            Action::Process => self.debug_process(argument),
            Action::Backtrace => {
                let mut stack = view.stack(thread, session.stop())?;
                let frames = (0..LONGEST_BACKTRACE).map_while(|index| stack.frame(view, index));
                Ok(lines(frames.enumerate().map(|(index, frame)| {
                    let place = frame.place.as_ref().map(|place| format!(" at {place}"));
                    format!("#{index} {}{}", frame.name(), place.unwrap_or_default())
                })))
            }
            Action::Layout => Ok(view.inspector().type_layout(argument, Some(frame))?),
            Action::Print => Err(usage()),
            Action::Help => {
                let commands =
                    commands::all().map(|it| format!("{:<36} {}", it.usage(), it.purpose));
                let note = "Anything else is an expression. If a variable has a command's name, write /NAME for the command.";
                Ok(lines(commands.chain([note.to_owned()])))
            }
        }
    }

    fn jump(&mut self, motion: Motion) -> Result<String> {
        self.session.get()?.timeline()?;
        self.sequel = Some(Sequel::Jump(motion));
        Ok(String::new())
    }

    /// The words that could end `typed`, each with what it does, and the part that is an expression.
    pub fn complete_command<'a>(
        &self,
        typed: &'a str,
    ) -> (Vec<(String, Option<&'static str>)>, Option<&'a str>) {
        let text = typed.trim_prefix('/');
        let Some((word, rest)) = text.split_once(' ') else {
            let words = commands::all().filter_map(|command| {
                let name = command.names.iter().find(|name| name.starts_with(text))?;
                Some((name.to_string(), Some(command.purpose)))
            });
            return (
                words.collect(),
                (text == typed && !text.contains("reverse-")).then_some(typed),
            );
        };
        match commands::all().find(|command| command.names.contains(&word)) {
            Some(command) if command.action == Action::Goto => {
                let timeline = self.session.0.iter().filter_map(|session| session.timeline().ok());
                let bookmarks =
                    timeline.flat_map(|timeline| timeline.bookmarks.keys().map(String::as_str));
                let names = ["start", "end", "failure"].into_iter().chain(bookmarks);
                (
                    names
                        .filter(|name| name.starts_with(rest))
                        .map(|name| (name.to_owned(), None))
                        .collect(),
                    None,
                )
            }
            Some(command) if !command.argument.is_empty() => (Vec::new(), Some(rest)),
            _ => (Vec::new(), Some(typed)),
        }
    }
}
