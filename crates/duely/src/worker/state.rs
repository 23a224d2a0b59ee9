//! Values that a worker shares with its handlers.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

/// A value given to [`Worker::state`](crate::Worker::state). It dereferences to that value.
///
/// ```
/// # use duely::{Job, State, listener};
/// struct Sender(&'static str);
///
/// #[listener]
/// async fn mail(job: Job<String>, sender: State<Sender>) {
///     let Sender(name) = *sender;
///     println!("{name} says {}", job.payload());
/// }
///
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// let worker = duely.worker().state(Sender("the shop")).listen(mail::listener());
/// # worker.run_until(async {}).await }
/// ```
#[derive(Debug)]
pub struct State<S>(Arc<S>);

impl<S> Clone for State<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> std::ops::Deref for State<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

#[derive(Default)]
pub(super) struct States(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl States {
    pub(super) fn insert<S: Send + Sync + 'static>(&mut self, value: S) {
        self.0.insert(TypeId::of::<S>(), Arc::new(value));
    }

    pub(super) fn has(&self, id: TypeId) -> bool {
        self.0.contains_key(&id)
    }

    pub(super) fn get<S: Send + Sync + 'static>(&self) -> Option<State<S>> {
        self.0.get(&TypeId::of::<S>())?.clone().downcast().ok().map(State)
    }
}

pub(super) fn missing(type_name: &str) -> String {
    format!("the worker has no `State<{type_name}>`; give it one with `.state(value)`")
}
