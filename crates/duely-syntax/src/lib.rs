//! How Duely reads durations, rates, backoffs, names and cron lines.
