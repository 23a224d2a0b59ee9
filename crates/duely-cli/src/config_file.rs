//! Reading a TOML file whose errors name a line and never quote a value, which may be a secret.

use anyhow::{Error, Result, anyhow};
use duely_syntax::with_name_meant;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

const LARGEST: u64 = 4 << 20;

pub(crate) struct File<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> File<'a> {
    pub(crate) fn read(path: &'a Path) -> Result<Self> {
        let refuse = |cause: &dyn Display| anyhow!("cannot read {}: {cause}", path.display());
        let file = std::fs::File::open(path).map_err(|error| refuse(&error))?;
        let file = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut bytes = Vec::new();
        file.take(LARGEST + 1).read_to_end(&mut bytes).map_err(|error| refuse(&error))?;
        if bytes.len() as u64 > LARGEST {
            return Err(refuse(&format!("it is over the limit of {LARGEST} bytes")));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        Ok(Self { path, text: text.ok_or_else(|| refuse(&"it is not UTF-8; save it as UTF-8"))? })
    }

    /// Reads the keys that are `wanted`, so that the variables of the others need not be set.
    ///
    /// Variables are filled in after parsing, so that a value cannot change the file's structure.
    pub(crate) fn parse<T: DeserializeOwned>(&self, wanted: fn(&str) -> bool) -> Result<T> {
        let misread = |error: toml::de::Error| {
            self.blame(error.span().unwrap_or_default(), without_value(error.message()))
        };
        let mut table = DeTable::parse(&self.text).map_err(misread)?;
        let entries = std::mem::take(table.get_mut()).into_iter();
        table.get_mut().extend(entries.filter(|(key, _)| wanted(key.get_ref())));
        table.get_mut().iter_mut().try_for_each(|(_, value)| self.expand_all(value))?;
        T::deserialize(Deserializer::from(table)).map_err(misread)
    }

    /// The store that it names, read with no other key.
    pub(crate) fn store(&self) -> Result<Option<String>> {
        let mut keys: HashMap<String, String> = self.parse(|key| key == "store")?;
        let Some(url) = keys.remove("store") else {
            let table = DeTable::parse(&self.text)?;
            return self.refuse_stray_store(table.get_ref(), true).map(|()| None);
        };
        Ok(Some(self.anchor(url)))
    }

    /// Starts a relative SQLite path at the file's folder, so that commands in different folders
    /// agree.
    pub(crate) fn anchor(&self, url: String) -> String {
        match (url.strip_prefix("sqlite://"), self.path.parent()) {
            (Some(file), Some(folder)) => format!("sqlite://{}", folder.join(file).display()),
            _ => url,
        }
    }

    /// A `store` that is misspelt or under a table would otherwise send jobs to the default store.
    fn refuse_stray_store(&self, table: &DeTable, is_top: bool) -> Result<()> {
        for (key, value) in table {
            let span = key.span();
            let key = &**key.get_ref();
            match value.get_ref() {
                DeValue::String(_) if is_top && key != "listen" => {
                    let cause = format!("unknown field `{key}`, expected `store` or `listen`");
                    return Err(self.blame(span, without_value(&cause)));
                }
                DeValue::String(_) if key == "store" => {
                    return Err(self.blame(span, "`store` must come before the first table"));
                }
                DeValue::Table(table) => self.refuse_stray_store(table, false)?,
                DeValue::Array(items) => (items.iter().filter_map(|it| it.get_ref().as_table()))
                    .try_for_each(|table| self.refuse_stray_store(table, false))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn expand_all(&self, value: &mut Spanned<DeValue>) -> Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => *text = expand(text).map_err(|e| self.blame(span, e))?.into(),
            DeValue::Array(items) => items.iter_mut().try_for_each(|it| self.expand_all(it))?,
            DeValue::Table(table) => table.iter_mut().try_for_each(|it| self.expand_all(it.1))?,
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn blame(&self, span: Range<usize>, cause: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        anyhow!("{}, line {line}: {cause}", self.path.display())
    }
}

/// Fills in each `${NAME}`. `$${` stands for `${`, and any other `$` for itself.
fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = rest;
            continue;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        let (name, rest) = rest.split_once('}').filter(|(name, _)| is_name(name)).ok_or(
            "write a variable as `${NAME}`, of letters, digits and `_`, and a plain `${` as `$${`",
        )?;
        let value = std::env::var_os(name).ok_or(format!("the variable {name} is not set"))?;
        expanded.push_str(value.to_str().ok_or(format!("the variable {name} is not UTF-8"))?);
        text = rest;
    }
    Ok(expanded + text)
}

/// Serde quotes the value that it refuses.
fn without_value(message: &str) -> String {
    let suggestion = with_name_meant(message);
    let quotes_value = ["invalid type", "invalid value", "unknown variant"];
    match message.rsplit_once(", expected ") {
        Some((start, expected))
            if suggestion == message && quotes_value.iter().any(|it| start.starts_with(it)) =>
        {
            format!("this value is not allowed; expected {expected}")
        }
        _ => suggestion.replacen("unknown field", "unknown key", 1),
    }
}
