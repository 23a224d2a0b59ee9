//! Running a template within its limits.
//!
//! MiniJinja can count a template's steps, but one step may join or repeat text without bound. So
//! the compiled template is run with a further step after each that makes a value, to measure it.

use super::check::steps;
use super::limits::{ITEM, Limits, too_much_work};
use super::print::Printer;
use minijinja::machinery::{
    Instruction, Instructions, Vm, get_compiled_template, make_string_output,
};
use minijinja::value::Rest;
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};
use parking_lot::Mutex;
use std::sync::Arc;

/// The filter that measures a value. No template can spell this name.
const MEASURE: &str = "#measure";
/// Tells MiniJinja that a filter has no slot in its cache.
const UNCACHED: u8 = u8::MAX;

pub(super) fn run(
    environment: &Environment<'static>,
    name: &str,
    variables: Value,
    printer: Printer,
    limits: &Arc<Limits>,
) -> Result<String, Error> {
    let environment = limited(environment.clone(), printer, limits);
    let template = environment.get_template(name)?;
    let compiled = get_compiled_template(&template);
    let program = measured(&compiled.instructions);
    let blocks = compiled.blocks.iter().map(|(&name, block)| (name, measured(block))).collect();

    let mut text = String::new();
    let mut output = make_string_output(&mut text);
    let escaping = compiled.initial_auto_escape;
    match Vm::new(&environment).eval(&program, variables, &blocks, &mut output, escaping) {
        Err(error) if error.kind() == ErrorKind::OutOfFuel => return Err(too_much_work()),
        Err(error) => return Err(error),
        Ok(_) => {}
    }
    limits.check_size(text.len())?;
    Ok(text)
}

fn limited(
    mut environment: Environment<'static>,
    printer: Printer,
    limits: &Arc<Limits>,
) -> Environment<'static> {
    environment.set_fuel(Some(limits.steps));

    let printer = Mutex::new(printer);
    let printing = limits.clone();
    environment.set_formatter(move |output, _, value| {
        let piece = printer.lock().print(value);
        printing.count_printed(piece.len())?;
        Ok(output.write_str(&piece)?)
    });

    let measuring = limits.clone();
    environment.add_filter(MEASURE, move |value: Value| -> Result<Value, Error> {
        measuring.count_made(measuring.size_of(&value)?)?;
        Ok(value)
    });

    // These can make gigabytes from small arguments, so measuring their result would be too late.
    for (name, filter) in [
        ("join", Value::from_function(filters::join)),
        ("replace", Value::from_function(filters::replace)),
        ("indent", Value::from_function(filters::indent)),
        ("batch", Value::from_function(filters::batch)),
        ("slice", Value::from_function(filters::slice)),
    ] {
        let limits = limits.clone();
        environment.add_filter(name, move |state: &State, arguments: Rest<Value>| {
            limits.count_made(growth(name, &arguments))?;
            filter.call(state, &arguments)
        });
    }
    let limits = limits.clone();
    environment.add_filter("format", move |state: &State, format: &Value, values: Rest<Value>| {
        count_conversions(format.as_str().unwrap_or_default(), &values, &limits)?;
        filters::format(state, format, values)
    });
    environment
}

/// How many bytes one of those filters would add to its input.
fn growth(filter: &str, arguments: &[Value]) -> usize {
    let argument = |position: usize| arguments.get(position).cloned().unwrap_or_default();
    let text = |position: usize| argument(position).to_string();
    let (times, bytes) = match filter {
        "join" => (argument(0).try_iter().map_or(0, Iterator::count), text(1).len()),
        "replace" => (text(0).matches(&text(1)).count(), text(2).len()),
        "indent" => {
            let named = arguments.last().and_then(|last| last.get_attr("width").ok()?.as_usize());
            (text(0).lines().count() + 1, argument(1).as_usize().or(named).unwrap_or(0))
        }
        _ => (argument(1).as_usize().unwrap_or(0), ITEM),
    };
    times.saturating_mul(bytes)
}

/// Counts what the conversions of a format would add: their padding, and each value that is taken
/// by name, since `%(title)s` may be written any number of times.
fn count_conversions(format: &str, values: &[Value], limits: &Limits) -> Result<(), Error> {
    let mut bytes = 0_usize;
    let mut rest = format;
    while let Some((_, conversion)) = rest.split_once('%') {
        rest = conversion.strip_prefix('%').unwrap_or(conversion);
        if let Some(named) = conversion.strip_prefix('(') {
            let Some((name, after)) = named.split_once(')') else { break };
            let value = values.first().and_then(|map| map.get_attr(name).ok());
            bytes += limits.size_of(&value.unwrap_or_default())?;
            rest = after;
        }
        bytes = bytes.saturating_add(width(rest));
        limits.check_size(bytes)?;
    }
    limits.count_made(bytes)
}

/// The width that a conversion such as `-20s` pads to.
fn width(conversion: &str) -> usize {
    let digits = conversion.trim_start_matches(['-', '+', '#', ' ', '0']);
    digits.split(|c: char| !c.is_ascii_digit()).next().and_then(|it| it.parse().ok()).unwrap_or(0)
}

/// The same program, in which all text passes the formatter and each new value is measured.
fn measured<'source>(program: &Instructions<'source>) -> Instructions<'source> {
    let mut measured = Instructions::new(program.name(), program.source());
    // Where each instruction of `program` has gone, and then where its end has.
    let mut positions = Vec::new();
    for (at, instruction) in steps(program) {
        positions.push(measured.len() as u32);
        let line = program.get_line(at).and_then(|line| line.try_into().ok()).unwrap_or(0);
        for instruction in in_place_of(instruction) {
            measured.add_with_line(instruction, line);
        }
    }
    positions.push(measured.len() as u32);

    for at in 0..measured.len() as u32 {
        if let Some(
            Instruction::Iterate(to)
            | Instruction::Jump(to)
            | Instruction::JumpIfFalse(to)
            | Instruction::JumpIfFalseOrPop(to)
            | Instruction::JumpIfTrueOrPop(to)
            | Instruction::BuildMacro(_, to, _),
        ) = measured.get_mut(at)
        {
            *to = positions[*to as usize];
        }
    }
    measured
}

fn in_place_of<'source>(instruction: &Instruction<'source>) -> Vec<Instruction<'source>> {
    use Instruction::*;
    match instruction {
        EmitRaw(text) => vec![LoadConst(Value::from_safe_string((*text).into())), Emit],
        // A search or a comparison makes nothing, but measuring also looks at the time.
        StringConcat | Add | Mul | Slice | BuildList(_) | BuildMap(_) | ApplyFilter(..)
        | CallFunction(..) | PerformTest(..) | In | Eq | Ne => {
            vec![instruction.clone(), ApplyFilter(MEASURE, Some(1), UNCACHED)]
        }
        _ => vec![instruction.clone()],
    }
}
