//! Refuses at send what a queue's delivery could never deliver.

use duely_deliver::{Delivery, URL_HEADER};
use duely_server::{Addressing, Gate};

pub(super) struct Destinations(pub Delivery);

impl Gate for Destinations {
    fn admit(&self, job: &mut Addressing) -> Result<(), String> {
        let url = job.url.as_ref().or(job.headers.get(URL_HEADER)).map(String::as_str);
        let route = self.0.route(job.key.as_deref(), url).map_err(|error| error.to_string())?;
        job.key = route.key;
        job.headers.extend(route.headers);
        Ok(())
    }
}
