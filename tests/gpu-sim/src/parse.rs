//! Parses PTX into variables and statements, and resolves names to their scopes. Opcodes are not interpreted here.

use crate::lexer::{LocatedToken, Token, tokenise};
use crate::types::parse_type_width;
use std::collections::HashMap;

/// A variable or a parameter.
#[derive(Debug)]
pub struct Variable {
    /// Has a unique suffix if the variable is declared in a nested scope.
    pub name: String,
    /// The state space without its dot, such as `shared`.
    pub space: String,
    /// In bytes.
    pub size: usize,
    /// The bytes of the initialiser, which may be fewer than `size`.
    pub initial_bytes: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub enum Operand {
    /// A register, a variable or a label.
    Name(String),
    Number(u64),
    /// `[base + offset]`.
    Address {
        base: String,
        offset: u64,
    },
    /// `[texture, {x, ..}]`.
    Texel {
        texture: String,
        coordinates: Vec<Operand>,
    },
    /// `{a, b}`, `(a, b)` or `a|b`.
    List(Vec<Operand>),
}

/// `@predicate` or `@!predicate`.
#[derive(Debug)]
pub struct StatementGuard {
    pub predicate: String,
    pub is_negated: bool,
}

#[derive(Debug)]
pub struct Statement {
    pub line: usize,
    pub guard: Option<StatementGuard>,
    /// The opcode with its modifiers and types, such as `ld.global.u32`.
    pub opcode: String,
    pub operands: Vec<Operand>,
}

#[derive(Debug, Default)]
pub struct Entry {
    pub name: String,
    pub parameters: Vec<Variable>,
    /// The product of the dimensions in `.maxntid`.
    pub max_threads: Option<u64>,
    pub variables: Vec<Variable>,
    /// The index in `body` of the statement that follows each label.
    pub labels: HashMap<String, usize>,
    pub body: Vec<Statement>,
}

#[derive(Debug, Default)]
pub struct ParsedModule {
    /// Whether the target flushes subnormal `f32` values to zero even without `.ftz`.
    pub flushes_subnormals: bool,
    pub variables: Vec<Variable>,
    pub entries: Vec<Entry>,
}

type ParseResult<T> = Result<T, String>;

struct Parser<'a> {
    /// The remaining tokens in reverse order, so that the next one can be popped.
    tokens: Vec<LocatedToken<'a>>,
    /// For each open nested scope, a map from the names declared in it to unique names.
    scopes: Vec<HashMap<&'a str, String>>,
}

/// Parses `ptx`. An error message starts with the line number.
pub fn parse_module(ptx: &str) -> ParseResult<ParsedModule> {
    let mut tokens = tokenise(ptx)?;
    tokens.reverse();
    let mut parser = Parser { tokens, scopes: Vec::new() };
    parser.parse_top_level().map_err(|error| format!("line {}: {error}", parser.current_line()))
}

impl<'a> Parser<'a> {
    fn current_line(&self) -> usize {
        self.tokens.last().map_or(0, |next| next.line)
    }

    fn peek_token(&self) -> Option<Token<'a>> {
        self.tokens.last().map(|next| next.token)
    }

    fn peek_word(&self) -> Option<&'a str> {
        if let Some(Token::Word(word)) = self.peek_token() { Some(word) } else { None }
    }

    /// Consumes the next token if it is `punctuation`, and returns whether it was.
    fn accept(&mut self, punctuation: char) -> bool {
        self.tokens.pop_if(|next| next.token == Token::Punctuation(punctuation)).is_some()
    }

    /// Consumes the next token if it is `word`, and returns whether it was.
    fn accept_word(&mut self, word: &str) -> bool {
        self.tokens.pop_if(|next| next.token == Token::Word(word)).is_some()
    }

    fn expect(&mut self, punctuation: char) -> ParseResult<()> {
        if self.accept(punctuation) { Ok(()) } else { Err(format!("expected `{punctuation}`")) }
    }

    fn expect_word(&mut self) -> ParseResult<&'a str> {
        let word = self.peek_word().ok_or("expected an identifier, a directive or a number")?;
        self.tokens.pop();
        Ok(word)
    }

    /// Parses an integer, or the bits of a float literal such as `0f3F800000`.
    fn parse_number(&mut self) -> ParseResult<u64> {
        let is_negative = self.accept('-');
        let text = self.expect_word()?.trim_end_matches('U');
        let magnitude = match text.split_at_checked(2) {
            Some(("0x" | "0X" | "0f" | "0F" | "0d" | "0D", digits)) => u64::from_str_radix(digits, 16),
            _ => text.parse(),
        };
        let magnitude = magnitude.map_err(|_| format!("invalid number `{text}`"))?;
        Ok(if is_negative { magnitude.wrapping_neg() } else { magnitude })
    }

    /// Parses comma-separated items up to and including `terminator`.
    fn parse_list<T>(&mut self, terminator: char, parse_item: fn(&mut Self) -> ParseResult<T>) -> ParseResult<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(terminator) {
            if !items.is_empty() {
                self.expect(',')?;
            }
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    fn parse_top_level(&mut self) -> ParseResult<ParsedModule> {
        let mut module = ParsedModule::default();
        while let Some(token) = self.peek_token() {
            if let Token::Target(is_sm_1x) = token {
                module.flushes_subnormals = is_sm_1x;
                self.tokens.pop();
            } else if self.accept_word(".visible") || self.accept_word(".weak") {
                // Linkage does not affect execution.
            } else if self.accept_word(".extern") {
                self.skip_prototype()?;
            } else if self.accept_word(".entry") {
                module.entries.push(self.parse_entry()?);
            } else {
                module.variables.push(self.parse_variable()?);
                self.expect(';')?;
            }
        }
        Ok(module)
    }

    /// Skips the prototype of an external function. A `call` instruction has all the information that is required.
    fn skip_prototype(&mut self) -> ParseResult<()> {
        if !self.accept_word(".func") {
            return Err("expected `.func` after `.extern`".into());
        }
        while !self.accept(';') {
            if self.accept('(') {
                self.parse_list(')', Self::parse_variable)?;
            } else {
                self.expect_word()?;
            }
        }
        Ok(())
    }

    /// Declares `name` in the innermost scope, and returns its unique name.
    fn declare_name(&mut self, name: &'a str) -> String {
        let Some(scope) = self.scopes.last_mut() else { return name.into() };
        scope.entry(name).or_insert_with(|| format!("{name}#{}", self.tokens.len())).clone()
    }

    /// Parses a use of a name, and returns the unique name of its declaration.
    fn parse_name(&mut self) -> ParseResult<String> {
        let name = self.expect_word()?;
        let unique_name = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        Ok(unique_name.map_or(name, String::as_str).into())
    }

    fn parse_variable(&mut self) -> ParseResult<Variable> {
        let space = self.expect_word()?.trim_start_matches('.').into();
        let mut element_bits = None;
        let name = loop {
            match self.expect_word()? {
                ".align" => drop(self.parse_number()?),
                word if word.starts_with('.') => element_bits = element_bits.or(parse_type_width(&word[1..])),
                name => break self.declare_name(name),
            }
        };
        let element_size = element_bits.ok_or_else(|| format!("variable `{name}` has no type"))? as usize / 8;
        let mut element_count = 1;
        if self.accept('[') {
            element_count = self.parse_number()? as usize;
            self.expect(']')?;
        }
        let mut initial_bytes = Vec::new();
        if self.accept('=') {
            self.expect('{')?;
            for value in self.parse_list('}', Self::parse_number)? {
                initial_bytes.extend(value.to_le_bytes().into_iter().take(element_size));
            }
        }
        Ok(Variable { name, space, size: element_size * element_count, initial_bytes })
    }

    fn parse_entry(&mut self) -> ParseResult<Entry> {
        let mut entry = Entry { name: self.expect_word()?.into(), ..Entry::default() };
        self.expect('(')?;
        entry.parameters = self.parse_list(')', Self::parse_variable)?;
        // Performance-tuning directives, such as `.maxntid 128, 1, 1`.
        while !self.accept('{') {
            let directive = self.expect_word()?;
            let mut product = self.parse_number()?;
            while self.accept(',') {
                product *= self.parse_number()?;
            }
            if directive == ".maxntid" {
                entry.max_threads.get_or_insert(product);
            }
        }
        loop {
            if self.accept('{') {
                self.scopes.push(HashMap::new());
            } else if !self.accept('}') {
                self.parse_body_item(&mut entry)?;
            } else if self.scopes.pop().is_none() {
                return Ok(entry);
            }
        }
    }

    /// Parses a declaration, a label or an instruction, and adds it to `entry`.
    fn parse_body_item(&mut self, entry: &mut Entry) -> ParseResult<()> {
        if self.accept_word(".reg") {
            let _register_type = self.expect_word()?;
            return self.parse_list(';', Self::parse_register_declaration).map(drop);
        }
        if self.peek_word().is_some_and(|word| word.starts_with('.')) {
            entry.variables.push(self.parse_variable()?);
            return self.expect(';');
        }
        let line = self.current_line();
        let guard = self.parse_guard()?;
        let label_or_opcode = self.expect_word()?.into();
        if self.accept(':') {
            entry.labels.insert(label_or_opcode, entry.body.len());
        } else {
            let operands = self.parse_list(';', Self::parse_operand)?;
            entry.body.push(Statement { line, guard, opcode: label_or_opcode, operands });
        }
        Ok(())
    }

    fn parse_guard(&mut self) -> ParseResult<Option<StatementGuard>> {
        if !self.accept('@') {
            return Ok(None);
        }
        let is_negated = self.accept('!');
        Ok(Some(StatementGuard { predicate: self.parse_name()?, is_negated }))
    }

    /// Parses `name` or `name<count>`. Registers are allocated on first use, so only the scope is recorded.
    fn parse_register_declaration(&mut self) -> ParseResult<()> {
        let name = self.expect_word()?;
        self.declare_name(name);
        if self.accept('<') {
            self.parse_number()?;
            self.expect('>')?;
        }
        Ok(())
    }

    fn parse_operand(&mut self) -> ParseResult<Operand> {
        if self.accept('{') {
            return self.parse_list('}', Self::parse_operand).map(Operand::List);
        }
        if self.accept('(') {
            return self.parse_list(')', Self::parse_operand).map(Operand::List);
        }
        if self.accept('[') {
            return self.parse_memory_operand();
        }
        if self.peek_word().is_none_or(|word| word.starts_with(|first: char| first.is_ascii_digit())) {
            return self.parse_number().map(Operand::Number);
        }
        let name = Operand::Name(self.parse_name()?);
        Ok(if self.accept('|') { Operand::List(vec![name, self.parse_operand()?]) } else { name })
    }

    /// Parses the rest of an operand that starts with `[`.
    fn parse_memory_operand(&mut self) -> ParseResult<Operand> {
        let name = self.parse_name()?;
        if self.accept(',') {
            return Ok(Operand::Texel { texture: name, coordinates: self.parse_list(']', Self::parse_operand)? });
        }
        let offset = if self.accept('+') { self.parse_number()? } else { 0 };
        self.expect(']')?;
        Ok(Operand::Address { base: name, offset })
    }
}
