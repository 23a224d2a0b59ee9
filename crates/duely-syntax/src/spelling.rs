//! "Did you mean", for serde's errors.

/// Rewrites serde's ``unknown field `x`, expected one of …`` to name the one that was meant.
pub fn with_name_meant(message: &str) -> String {
    let parts = || {
        let (start, known) = message.rsplit_once("`, expected ")?;
        let (_, name) = start.split_once("unknown ")?.1.split_once('`')?;
        let name = name.to_lowercase();
        let distance = |known: &&str| strsim::osa_distance(&name, known);
        let nearest = known.split('`').skip(1).step_by(2).min_by_key(distance)?;
        (distance(&nearest) <= 2 && distance(&nearest) < name.len()).then_some((start, nearest))
    };
    // The distance takes time in proportion to the name.
    match (message.len() < 1000).then(parts).flatten() {
        Some((start, meant)) => format!("{start}`; did you mean `{meant}`?"),
        None => message.to_owned(),
    }
}
