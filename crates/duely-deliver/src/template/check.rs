//! Finding at start-up the mistakes that MiniJinja would find only when a job reaches them.

use super::time;
use crate::error::{Error, Result};
use minijinja::machinery::{Instruction, Instructions, get_compiled_template};
use minijinja::{Environment, ErrorKind, State, Template, Value};
use std::collections::HashSet;

/// Refuses a filter, test, function, method, zone or other template that does not exist.
pub(super) fn names_exist(environment: &Environment, template: &Template) -> Result<()> {
    let compiled = get_compiled_template(template);
    let programs: Vec<_> = compiled.blocks.values().chain([&compiled.instructions]).collect();
    let mut known = Known {
        state: environment.empty_state(),
        functions: HashSet::from(["loop", "caller", "super"]),
        methods: HashSet::from(["cycle", "changed"]),
    };
    known.functions.extend(environment.globals().map(|(name, _)| name));
    known.methods.extend(compiled.blocks.keys());
    for (_, instruction) in programs.iter().flat_map(|program| steps(program)) {
        // Any variable may hold a macro, and a macro may be kept in a map.
        match instruction {
            Instruction::StoreLocal(name) => known.functions.insert(name),
            Instruction::BuildMacro(name, ..) => known.methods.insert(name),
            _ => continue,
        };
    }
    for program in programs {
        for (at, instruction) in steps(program) {
            known.check(instruction, program, at).map_err(|cause| {
                let line = program.get_line(at).unwrap_or(1);
                Error::new(format!("{cause} (in {}:{line})", template.name()))
            })?;
        }
    }
    Ok(())
}

/// A compiled template's instructions, each with its position.
pub(super) fn steps<'a, 'source>(
    program: &'a Instructions<'source>,
) -> impl Iterator<Item = (u32, &'a Instruction<'source>)> {
    (0..).map_while(|at| Some((at, program.get(at)?)))
}

struct Known<'a> {
    state: State<'a, 'a>,
    functions: HashSet<&'a str>,
    methods: HashSet<&'a str>,
}

impl Known<'_> {
    fn check(&self, instruction: &Instruction, program: &Instructions, at: u32) -> Result<()> {
        match *instruction {
            Instruction::ApplyFilter(name, count, _) => {
                self.check_filter(name)?;
                match constant_arguments(program, at, count) {
                    Some(arguments) => self.check_arguments(name, &arguments),
                    None => Ok(()),
                }
            }
            Instruction::PerformTest(name, ..) => self.check_test(name),
            Instruction::CallFunction(name, _) if !self.functions.contains(name) => {
                Err(Error::new(format!("unknown function `{name}`")))
            }
            Instruction::CallMethod(name, _) if !self.methods.contains(name) => Err(Error::new(
                format!("unknown method `{name}`; use a filter, as in `labels | items`"),
            )),
            Instruction::Include(_) | Instruction::LoadBlocks => {
                Err(Error::new("a template is one file, and cannot include or extend another"))
            }
            _ => Ok(()),
        }
    }

    fn check_filter(&self, name: &str) -> Result<()> {
        match self.state.apply_filter(name, &[]) {
            Err(error) if error.kind() == ErrorKind::UnknownFilter => {
                Err(Error::new(format!("unknown filter `{name}`")))
            }
            _ => Ok(()),
        }
    }

    fn check_test(&self, name: &str) -> Result<()> {
        match self.state.perform_test(name, &[]) {
            Err(error) if error.kind() == ErrorKind::UnknownTest => {
                Err(Error::new(format!("unknown test `{name}`")))
            }
            _ => Ok(()),
        }
    }

    /// Some filters take the name of another filter, of a test or of a zone.
    fn check_arguments(&self, filter: &str, arguments: &[Value]) -> Result<()> {
        let name_at = |position: usize| arguments.get(position).and_then(Value::as_str);
        match (filter, name_at(0), name_at(1)) {
            ("map", Some(name), _) => self.check_filter(name),
            ("select" | "reject", Some(name), _) | ("selectattr" | "rejectattr", _, Some(name)) => {
                self.check_test(name)
            }
            (time::FILTER, ..) => {
                let sample = [&[Value::from("2027-01-02T03:04:05Z")], arguments].concat();
                self.state.apply_filter(filter, &sample).map(drop).map_err(Error::new)
            }
            _ => Ok(()),
        }
    }
}

/// The arguments of the filter at this position, if they are all literals. `count` includes the
/// value that is filtered.
fn constant_arguments(program: &Instructions, at: u32, count: Option<u16>) -> Option<Vec<Value>> {
    let first = (at + 1).checked_sub(count?.into())?;
    let constant = |position| match program.get(position)? {
        Instruction::LoadConst(value) => Some(value.clone()),
        _ => None,
    };
    (first..at).map(constant).collect()
}
