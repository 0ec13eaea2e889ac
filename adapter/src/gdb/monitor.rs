//! `monitor` commands: what a recording can do that gdb has no word for.

use backspool_debugger::session::{self, Question, list_processes};
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd, outputln};

use super::Inferior;

const COMMANDS: [(&str, &str); 3] = [
    ("when", "The present position"),
    ("goto POSITION|start|end|failure", "Makes the next `stepi` go there"),
    ("processes", "The processes of the trace, for `gdbserver --process`"),
];

fn help() -> String {
    let own = COMMANDS.map(|(usage, purpose)| (usage.to_owned(), purpose));
    let questions =
        Question::FORMS.map(|form| (format!("{} {}", form.verb, form.argument), form.purpose));
    let lines =
        own.into_iter().chain(questions).map(|(usage, purpose)| format!("{usage:<38}{purpose}"));
    lines.collect::<Vec<_>>().join("\n")
}

impl Inferior {
    fn command(&mut self, verb: &str, argument: &str) -> session::Result<String> {
        let timeline = self.session.timeline()?;
        Ok(match verb {
            "" | "help" => help(),
            "when" => {
                let now = timeline.position();
                format!("{} ({:.3} s)", timeline.place(now), timeline.seconds_at(now))
            }
            // gdb looks at the inferior again only after a motion.
            "goto" => {
                self.destination = Some(argument.parse()?);
                "Type `stepi` to go there.".to_owned()
            }
            "processes" => {
                let processes = list_processes(timeline.trace());
                processes.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
            }
            _ => {
                let (question, view) = (Question::parse(verb, argument)?, self.session.view());
                let frame = view.stack(self.selected, timeline.stop())?.shown_frame(view);
                let frame = frame.ok_or(session::Error::NoEntry)?;
                self.session.timeline_mut()?.ask(&question, &frame)?.to_string()
            }
        })
    }
}

impl MonitorCmd for Inferior {
    fn handle_monitor_cmd(
        &mut self,
        line: &[u8],
        mut out: ConsoleOutput<'_>,
    ) -> Result<(), Self::Error> {
        let line = String::from_utf8_lossy(line);
        let (verb, argument) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let answer = self.command(verb, argument.trim()).unwrap_or_else(|error| error.to_string());
        self.control.reset();
        // Each line is a packet, which keeps them within gdb's limit.
        for line in answer.lines() {
            outputln!(out, "{line:.1000}");
            out.flush();
        }
        Ok(())
    }
}
