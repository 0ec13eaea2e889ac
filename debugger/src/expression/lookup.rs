//! What the names of values, registers and types mean.

use super::evaluator::Evaluator;
use super::syntax::{Node, TypeName};
use crate::symbols::SymbolKind;
use crate::target::RegisterFormat;
use crate::values::number::extend;
use crate::values::object::{Object, Place};
use crate::values::scope::Local;
use crate::values::types::{FloatFormat, Kind, Length, Type, builtin};
use crate::values::{Error, Language, Result};

impl Evaluator<'_> {
    pub fn local(&self, name: &str) -> Option<&Local> {
        self.locals().iter().rfind(|local| local.name == name && local.declared_later.is_none())
    }

    /// What the frame's function is a C++ method of.
    pub fn this(&self) -> Option<&Local> {
        self.local("this").filter(|_| self.language == Language::Cpp)
    }

    pub fn name(&self, name: &str) -> Result<Object> {
        if let Some(local) = self.local(name) {
            return Ok(self.inspector.local(local, self.frame()?));
        }
        if let Some(constant) = self.constant(name) {
            return Ok(constant);
        }
        if let Some(this) = self.this() {
            let this = self.inspector.local(this, self.frame()?);
            let class = this.of.target().map(|class| self.inspector.complete(class.clone()));
            let place = this.pointee_place(self.inspector).unwrap_or_else(Place::Missing);
            if let Some(member) =
                class.and_then(|of| self.implicit_member(&Object { of, place }, name))
            {
                return Ok(member);
            }
        }
        let later = self
            .locals()
            .iter()
            .find(|local| local.name == name)
            .and_then(|local| local.declared_later);
        match (self.inspector.find_global(name, &self.site), later) {
            (Ok(Some(entry)), _) if later.is_none() || entry.tag() == gimli::DW_TAG_variable => {
                match self.inspector.fixed_global(&entry, self.language) {
                    Some(fixed) => Ok(fixed),
                    None => Ok(self.inspector.global(&entry, self.frame()?)),
                }
            }
            (_, Some(line)) => Err(Error::NotYetDeclared { name: name.into(), line: line.into() }),
            (found, _) => {
                found.and(self.symbol(name).ok_or_else(|| Error::UnknownName(name.into())))
            }
        }
    }

    /// Go's `package.name`.
    pub fn in_package(&self, owner: &Node, name: &str) -> Option<Object> {
        match owner {
            Node::Name(package)
                if self.language == Language::Go && self.local(package).is_none() =>
            {
                self.name(&format!("{package}.{name}")).ok()
            }
            _ => None,
        }
    }

    /// A member of `*this`, or of the `this` that a lambda has captured.
    pub fn implicit_member(&self, object: &Object, name: &str) -> Option<Object> {
        self.own_field(object, name).or_else(|| self.static_member(&object.of, name)).or_else(
            || {
                self.own_field(
                    &self.own_field(object, "this")?.dereference(self.inspector).ok()?,
                    name,
                )
            },
        )
    }

    /// The names that need no debug info.
    pub fn constant(&self, name: &str) -> Option<Object> {
        match name {
            "true" | "false" => Some(self.boolean(name == "true")),
            "NULL" | "nullptr" => Some(Object::from_bits(Type::void(self.language).pointer(), 0)),
            "nil" if self.language == Language::Go => self.constant("NULL"),
            _ => {
                let (of, limit) = name.split_once("::")?;
                let of = builtin(of, self.language)
                    .filter(|of| matches!(of.kind(), Kind::Integer { .. }))?;
                let highest = extend(u128::MAX, of.size()? * 8 - u64::from(of.is_signed()), false);
                let bits = match limit {
                    "MAX" => highest,
                    "MIN" if of.is_signed() => !highest,
                    "MIN" => 0,
                    _ => return None,
                };
                Some(Object::from_bits(of, bits))
            }
        }
    }

    /// A symbol has no type, but its address can be taken and cast.
    fn symbol(&self, name: &str) -> Option<Object> {
        let address = self.inspector.modules.address_of(name)?;
        let (symbol, _) = self.inspector.modules.symbol_at(address)?;
        let of = match symbol.kind {
            SymbolKind::Data => {
                Type::integer(1, false, self.language).array(Length::Known(symbol.size))
            }
            SymbolKind::ThreadLocal => return None,
            _ => Type::new("function", None, self.language, Kind::Function),
        };
        Some(Object::at(&of, address))
    }

    pub fn register(&self, name: &str) -> Result<Object> {
        let frame = self.frame()?;
        let Some(register) = frame.registers().named(name) else {
            let innermost = self.inspector.target.registers(frame.physical.thread).ok();
            return Err(match innermost.and_then(|registers| registers.named(name)) {
                Some(_) => Error::RegisterNotSaved(name.into()),
                None => Error::UnknownRegister(name.into()),
            });
        };
        let size = register.bytes.len() as u64;
        let of = match register.format {
            RegisterFormat::Float80 => Type::new(
                "long double",
                Some(size),
                self.language,
                Kind::Float(FloatFormat::Extended),
            ),
            RegisterFormat::Vector => {
                Type::integer(8, false, self.language).array(Length::Known(size / 8))
            }
            _ => register_type(name, size, self.language),
        };
        Ok(Object { of, place: Place::holding(register.bytes) })
    }

    pub fn resolve_type(&self, name: &TypeName) -> Result<Type> {
        Ok(match name {
            TypeName::Named(name) => self.inspector.find_type(name, &self.site)?,
            TypeName::Pointer(target) => self.resolve_type(target)?.pointer(),
            TypeName::Array(element, length) => {
                self.resolve_type(element)?.array(Length::Known(*length))
            }
        })
    }
}

/// As in gdb: signed, so that `$rax < 0` finds an error, unless it holds an address.
pub(super) fn register_type(name: &str, size: u64, language: Language) -> Type {
    match name {
        "pc" | "rip" => {
            Type::new("void()", None, language, Kind::Function).pointer().renamed("code address")
        }
        "sp" | "rsp" | "fp" | "rbp" => Type::void(language).pointer(),
        _ => Type::integer(size, true, language),
    }
}
