//! The grammar of expressions.

use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, delimited, not, opt, peek, preceded, repeat, separated, terminated};
use winnow::error::{ContextError, ErrMode};
use winnow::prelude::*;
use winnow::stream::{Stateful, Stream};
use winnow::token::{any, one_of};

use super::type_name::{c_type, identifier, path, rust_type};
use super::{BinaryOperator, Node, TypeName, UnaryOperator, literal};
use crate::values::{Error, Language};

/// Bounds the depth of the tree, and so the stack of everything that walks it.
const MOST_OPERATIONS: u32 = 256;
const DEEPEST_NESTING: u32 = 32;
const LONGEST_TEXT: usize = 16 << 10;

pub(super) struct State<'a> {
    pub language: Language,
    /// Settles whether `(name) - 1` is a cast or a subtraction.
    is_type: &'a dyn Fn(&str) -> bool,
    operations: u32,
    nesting: u32,
}

impl std::fmt::Debug for State<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.language.fmt(out)
    }
}

pub(super) type Input<'a> = Stateful<&'a str, State<'a>>;
pub(super) type Failure = ErrMode<ContextError<&'static str>>;
pub(super) type Parsed<T> = Result<T, Failure>;

/// Parses all of `text` as an expression.
pub(crate) fn parse(
    text: &str,
    language: Language,
    is_type: &dyn Fn(&str) -> bool,
) -> Result<Node, Error> {
    parse_all(text, State { language, is_type, operations: 0, nesting: 0 }, expression)
}

/// Parses all of `text` as a type.
pub(crate) fn parse_type(text: &str, language: Language) -> Result<TypeName, Error> {
    parse_all(text, State { language, is_type: &|_| true, operations: 0, nesting: 0 }, c_type)
}

fn parse_all<'a, T>(
    text: &'a str,
    state: State<'a>,
    parser: fn(&mut Input<'a>) -> Parsed<T>,
) -> Result<T, Error> {
    if text.len() > LONGEST_TEXT {
        return Err(Error::Syntax { column: LONGEST_TEXT, expected: "at most 16 KiB of text" });
    }
    let mut input = Input { input: text, state };
    let result = parser(&mut input);
    let rest = input.input.trim_start();
    let expected = match result {
        Ok(parsed) if rest.is_empty() => return Ok(parsed),
        Ok(_) if rest.starts_with('=') => "`==`, since history cannot be changed",
        Ok(_) => "an operator",
        Err(failure) => {
            let context = failure.into_inner().ok();
            context.and_then(|error| error.context().next().copied()).unwrap_or("a value")
        }
    };
    Err(Error::Syntax { column: text[..text.len() - rest.len()].chars().count() + 1, expected })
}

/// A failure that no other reading of the text can mend.
pub(super) fn expected(what: &'static str) -> Failure {
    let mut error = ContextError::new();
    error.push(what);
    ErrMode::Cut(error)
}

pub(super) fn spend(input: &mut Input<'_>) -> Parsed<()> {
    input.state.operations += 1;
    if input.state.operations > MOST_OPERATIONS {
        return Err(expected("a shorter expression"));
    }
    Ok(())
}

pub(super) fn symbol<'a>(text: &'static str) -> impl Parser<Input<'a>, &'a str, Failure> {
    preceded(multispace0, text)
}

pub(super) fn keyword<'a>(text: &'static str) -> impl Parser<Input<'a>, &'a str, Failure> {
    identifier.verify(move |word: &str| word == text)
}

fn eat(text: &'static str, input: &mut Input<'_>) -> bool {
    matches!(opt(symbol(text)).parse_next(input), Ok(Some(_)))
}

fn require(text: &'static str, what: &'static str, input: &mut Input<'_>) -> Parsed<()> {
    if eat(text, input) { Ok(()) } else { Err(expected(what)) }
}

fn expression(input: &mut Input<'_>) -> Parsed<Node> {
    input.state.nesting += 1;
    if input.state.nesting > DEEPEST_NESTING {
        return Err(expected("less nesting"));
    }
    let mut node = binary(0, input)?;
    if eat("?", input) {
        let then = Box::new(expression(input)?);
        require(":", "`:`", input)?;
        let otherwise = Box::new(expression(input)?);
        node = Node::Conditional { condition: Box::new(node), then, otherwise };
    }
    input.state.nesting -= 1;
    Ok(node)
}

fn binary(loosest: u8, input: &mut Input<'_>) -> Parsed<Node> {
    let mut left = unary(input)?;
    while opt(keyword("as")).parse_next(input)?.is_some() {
        left = Node::Cast(rust_type(input).map_err(|_| expected("a type"))?, Box::new(left));
    }
    loop {
        let rest = input.input.trim_start();
        let found = BinaryOperator::SPELLINGS.iter().find(|(text, _)| rest.starts_with(text));
        let Some(&(text, operator)) = found else { return Ok(left) };
        let precedence = operator.precedence(input.state.language);
        if precedence < loosest {
            return Ok(left);
        }
        eat(text, input);
        left = Node::Binary(operator, Box::new(left), Box::new(binary(precedence + 1, input)?));
    }
}

fn unary(input: &mut Input<'_>) -> Parsed<Node> {
    spend(input)?;
    let operator = any.verify_map(|next| match next {
        '-' => Some(UnaryOperator::Negate),
        '+' => Some(UnaryOperator::Plus),
        '!' => Some(UnaryOperator::Not),
        '~' | '^' => Some(UnaryOperator::Complement),
        '*' => Some(UnaryOperator::Dereference),
        '&' => Some(UnaryOperator::AddressOf),
        _ => None,
    });
    if let Some(operator) = opt(preceded(multispace0, operator)).parse_next(input)? {
        if operator == UnaryOperator::AddressOf && input.state.language == Language::Rust {
            opt(keyword("mut")).parse_next(input)?;
        }
        return Ok(Node::Unary(operator, Box::new(unary(input)?)));
    }
    if opt(keyword("sizeof")).parse_next(input)?.is_some() {
        return match type_in_parentheses(input, false)? {
            Some(name) => Ok(Node::SizeOfType(name)),
            None => Ok(Node::Call("sizeof".into(), vec![unary(input)?])),
        };
    }
    match type_in_parentheses(input, true)? {
        Some(name) => Ok(Node::Cast(name, Box::new(unary(input)?))),
        None => postfix(input),
    }
}

/// Takes `(T)`, unless it is better read as a value in parentheses.
fn type_in_parentheses(input: &mut Input<'_>, cast: bool) -> Parsed<Option<TypeName>> {
    let (start, operations) = (input.checkpoint(), input.state.operations);
    if let Ok(name) = delimited(symbol("("), c_type, symbol(")")).parse_next(input) {
        let rest = input.input.trim_start();
        let operand_follows = !rest.starts_with("!=")
            && !rest.starts_with("as ")
            && rest.starts_with(|next: char| next.is_alphanumeric() || "_($!~'\"".contains(next));
        let may_follow = !cast || rest.starts_with(['-', '+', '*', '&', ':']);
        let mut core = &name;
        let is_type = loop {
            match core {
                TypeName::Pointer(inner) | TypeName::Array(inner, _) => core = inner,
                TypeName::Named(_) if cast && operand_follows => break true,
                TypeName::Named(text) => break may_follow && (input.state.is_type)(text),
            }
        };
        if is_type {
            return Ok(Some(name));
        }
    }
    input.reset(&start);
    input.state.operations = operations;
    Ok(None)
}

fn arguments(input: &mut Input<'_>) -> Parsed<Vec<Node>> {
    let arguments = separated(0.., expression, symbol(",")).parse_next(input)?;
    require(")", "`)`", input)?;
    Ok(arguments)
}

fn postfix(input: &mut Input<'_>) -> Parsed<Node> {
    let mut node = primary(input)?;
    loop {
        let dot = alt((terminated(symbol("."), not('.')), symbol("->")));
        if opt(dot).parse_next(input)?.is_some() {
            let name = alt((path, digit1.map(str::to_owned))).parse_next(input);
            let name = name.map_err(|_| expected("a field"))?;
            node = if eat("(", input) {
                Node::Call(name, [node].into_iter().chain(arguments(input)?).collect())
            } else {
                Node::Field(Box::new(node), name)
            };
        } else if eat("[", input) {
            node = subscript(Box::new(node), input)?;
            require("]", "`]`", input)?;
        } else {
            return Ok(node);
        }
        spend(input)?;
    }
}

fn subscript(base: Box<Node>, input: &mut Input<'_>) -> Parsed<Node> {
    let bound = |input: &mut Input<'_>| {
        let absent = alt((symbol(".."), terminated(symbol(":"), not(':')), symbol("]")));
        match opt(peek(absent)).parse_next(input)? {
            Some(_) => Ok(None),
            None => expression(input).map(|node| Some(Box::new(node))),
        }
    };
    let start = bound(input)?;
    let inclusive = eat("..=", input);
    if inclusive || eat("..", input) || eat(":", input) {
        return Ok(Node::Slice { base, start, end: bound(input)?, inclusive });
    }
    Ok(Node::Index(base, start.ok_or_else(|| expected("an index"))?))
}

fn primary(input: &mut Input<'_>) -> Parsed<Node> {
    multispace0.parse_next(input)?;
    if eat("(", input) {
        let inner = expression(input)?;
        if eat(",", input) {
            return Ok(Node::Tuple([inner].into_iter().chain(arguments(input)?).collect()));
        }
        require(")", "`)`", input)?;
        return Ok(inner);
    }
    let register = preceded('$', identifier).map(|name| Node::Register(name.to_owned()));
    alt((literal::number, literal::character, literal::text, register, name)).parse_next(input)
}

fn name(input: &mut Input<'_>) -> Parsed<Node> {
    let mut name = path(input)?;
    if ["static_cast", "reinterpret_cast", "const_cast"].contains(&name.as_str()) {
        let target = delimited(symbol("<"), c_type, (symbol(">"), peek(symbol("("))))
            .parse_next(input)
            .map_err(|_| expected("`<type>(value)`"))?;
        let mut operand = primary(input)?;
        // By way of `void *`, no base class moves the address.
        if name == "reinterpret_cast" && matches!(target, TypeName::Pointer(_)) {
            let void = TypeName::Pointer(Box::new(TypeName::Named("void".into())));
            operand = Node::Cast(void, Box::new(operand));
        }
        return Ok(Node::Cast(target, Box::new(operand)));
    }
    if eat("(", input) {
        return Ok(Node::Call(name, arguments(input)?));
    }
    // A shadowed variable is `name@line`.
    let marks = repeat::<_, _, (), _, _>(0.., (one_of('@'), digit1));
    name.push_str(marks.take().parse_next(input)?);
    Ok(Node::Name(name))
}
