//! The commands of the debug console.

use backspool_debugger::session::Direction::{self, Backward, Forward};
use backspool_debugger::session::{Question, Stride};

#[derive(Clone, Copy)]
pub struct Command {
    /// Its name, then any short forms.
    pub names: &'static [&'static str],
    /// In brackets if it may be left out.
    pub argument: &'static str,
    pub purpose: &'static str,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Continue(Direction),
    Step(Direction, Stride),
    RestartFrame,
    Goto,
    Undo,
    Ask,
    Position,
    Bookmark,
    Process,
    Backtrace,
    Layout,
    Print,
    Help,
}

const fn command(
    names: &'static [&'static str],
    argument: &'static str,
    purpose: &'static str,
    action: Action,
) -> Command {
    Command { names, argument, purpose, action }
}

#[rustfmt::skip]
const MOTIONS: [Command; 13] = [
    command(&["continue"], "", "Run to the next breakpoint", Action::Continue(Forward)),
    command(&["reverse-continue", "rc"], "", "Run back to the last breakpoint", Action::Continue(Backward)),
    command(&["next"], "", "Step over calls", Action::Step(Forward, Stride::Over)),
    command(&["back", "reverse-next", "rn"], "", "Step back over calls", Action::Step(Backward, Stride::Over)),
    command(&["step"], "", "Step into calls", Action::Step(Forward, Stride::Into)),
    command(&["reverse-step", "rs"], "", "Step back into calls", Action::Step(Backward, Stride::Into)),
    command(&["finish"], "", "Run until this call returns", Action::Step(Forward, Stride::Out)),
    command(&["reverse-finish", "rf"], "", "Go back to where this call was made", Action::Step(Backward, Stride::Out)),
    command(&["stepi"], "", "Do one instruction", Action::Step(Forward, Stride::Instruction)),
    command(&["reverse-stepi"], "", "Undo one instruction", Action::Step(Backward, Stride::Instruction)),
    command(&["restart-frame"], "", "Go back to the start of this call", Action::RestartFrame),
    command(&["goto"], "MOMENT", "Go to start, end, failure, a position, a bookmark, answer #N or FILE:LINE", Action::Goto),
    command(&["undo"], "", "Return to where the last motion began", Action::Undo),
];

#[rustfmt::skip]
const OTHERS: [Command; 7] = [
    command(&["position"], "", "The present moment, as text that can be pasted", Action::Position),
    command(&["bookmark", "bookmarks"], "[NAME]", "Name the present moment, or list the names", Action::Bookmark),
    command(&["process", "processes"], "[ID or NAME]", "Debug another process too, or list them all", Action::Process),
    command(&["backtrace", "bt"], "", "The stack, with the frames of the runtime", Action::Backtrace),
    command(&["layout"], "TYPE or EXPRESSION", "The offsets and sizes in a type", Action::Layout),
    command(&["print", "p"], "EXPRESSION", "Evaluate an expression that looks like a command", Action::Print),
    command(&["help"], "", "This list", Action::Help),
];

pub fn all() -> impl Iterator<Item = Command> {
    let forms: &'static [_] = &Question::FORMS;
    let questions = forms.iter().map(|form| {
        command(std::slice::from_ref(&form.verb), form.argument, form.purpose, Action::Ask)
    });
    MOTIONS.into_iter().chain(questions).chain(OTHERS)
}

impl Command {
    pub fn usage(&self) -> String {
        format!("{} {}", self.names.join(", "), self.argument).trim_end().to_owned()
    }

    pub fn needs_argument(&self) -> bool {
        !self.argument.is_empty() && !self.argument.starts_with('[')
    }
}
