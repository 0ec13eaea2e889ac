//! A document as text, Markdown or HTML.

use super::document::{Document, Section, Weight};
use super::printable;

/// GitHub drops a job summary above 1 MiB, and a summary holds the reports of several traces.
const MARKDOWN_SIZE: usize = 200 << 10;

const STYLE: &str = "\
:root{color-scheme:light dark}\
body{font:15px/1.5 system-ui,sans-serif;max-width:75rem;margin:2rem auto;padding:0 1rem}\
h1{font-size:1.4rem;overflow-wrap:anywhere}\
th{text-align:left;vertical-align:top;padding-right:1rem}\
td{font-family:monospace;overflow-wrap:anywhere}\
summary{font-weight:600;margin-top:1rem;cursor:pointer}\
pre{background:#8882;border-radius:6px;padding:.75rem;overflow-x:auto}\
pre span{opacity:.65}";

/// How a report is written for a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markup {
    /// For a terminal or a log.
    Text,
    /// As GitHub and GitLab read it.
    Markdown,
    /// One page that needs no other file, and has no script.
    Html,
}

impl Markup {
    pub(super) fn render(self, document: &Document) -> String {
        match self {
            Self::Text => text(document),
            Self::Markdown => markdown(document),
            Self::Html => html(document),
        }
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

fn text(document: &Document) -> String {
    let mut out = format!("{}\n\n", one_line(&document.title));
    out.extend(document.facts.iter().map(|(name, text)| format!("{name:<9} {}\n", one_line(text))));
    for section in &document.sections {
        out += &format!("\n{}\n", one_line(&section.heading));
        out.extend(section.lines.iter().map(|(_, line)| format!("  {}\n", one_line(line))));
    }
    out
}

/// More backticks than `text` has in a row, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// Only in code does a forge leave links, mentions and emoji names alone.
fn code_span(text: &str) -> String {
    let text = one_line(text);
    let fence = fence(&text, 1);
    format!("{fence} {text} {fence}")
}

fn markdown(document: &Document) -> String {
    let mut out = format!("### {}\n\n", code_span(&document.title));
    out.extend(
        document.facts.iter().map(|(name, text)| format!("- **{name}:** {}\n", code_span(text))),
    );
    for section in &document.sections {
        let room = MARKDOWN_SIZE.saturating_sub(out.len());
        if room == 0 {
            out += "\nThe rest is too long for Markdown. The other formats have it.\n";
            break;
        }
        let mut body = String::new();
        for (_, line) in &section.lines {
            if body.len() > room {
                body += "...\n";
                break;
            }
            body += &format!("{}\n", one_line(line));
        }
        let (fence, summary) = (fence(&body, 3), escaped(&section.heading));
        let open = if section.is_folded { "" } else { " open" };
        out += &format!(
            "\n<details{open}><summary><code>{summary}</code></summary>\n\n{fence}text\n{body}{fence}\n\n</details>\n"
        );
    }
    out + "\n"
}

fn escaped(text: &str) -> String {
    one_line(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn html(document: &Document) -> String {
    let title = escaped(&document.title);
    let facts = document
        .facts
        .iter()
        .map(|(name, text)| format!("<tr><th>{name}</th><td>{}</td></tr>\n", escaped(text)));
    let facts: String = facts.collect();
    let sections: String = document.sections.iter().map(html_section).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>{STYLE}</style>\n</head>\n<body>\n\
         <h1>{title}</h1>\n<table>\n{facts}</table>\n{sections}</body>\n</html>\n"
    )
}

fn html_section(section: &Section) -> String {
    let lines = section.lines.iter().map(|(weight, line)| match (weight, escaped(line)) {
        (Weight::Faint, line) => format!("<span>{line}</span>\n"),
        (Weight::Plain, line) => format!("{line}\n"),
        (Weight::Strong, line) => format!("<b>{line}</b>\n"),
    });
    let (lines, heading) = (lines.collect::<String>(), escaped(&section.heading));
    let open = if section.is_folded { "" } else { " open" };
    format!("<details{open}><summary>{heading}</summary>\n<pre>{lines}</pre>\n</details>\n")
}
