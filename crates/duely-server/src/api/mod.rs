//! The routes. A handler's first argument names the role that it needs.

mod bulk;
mod jobs;
mod overview;
mod queues;
mod schedules;
mod send;
mod status;
mod topics;
mod transfer;
mod work;

use crate::App;
use crate::problem::Problem;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

type Answer<T> = Result<axum::Json<T>, Problem>;

pub(crate) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(send::send, jobs::list_jobs))
        .routes(routes!(jobs::get_job, jobs::reschedule_job, jobs::cancel_job))
        .routes(routes!(jobs::why))
        .routes(routes!(jobs::retry_job))
        .routes(routes!(jobs::discard_job))
        .routes(routes!(bulk::retry_all))
        .routes(routes!(bulk::cancel_all))
        .routes(routes!(bulk::reschedule_all))
        .routes(routes!(bulk::purge))
        .routes(routes!(transfer::import))
        .routes(routes!(transfer::export))
        .routes(routes!(work::claim))
        .routes(routes!(work::settle))
        .routes(routes!(queues::list_queues))
        .routes(routes!(queues::get_queue, queues::change_queue))
        .routes(routes!(queues::list_keys))
        .routes(routes!(queues::list_workers))
        .routes(routes!(queues::timeline))
        .routes(routes!(topics::list_topics))
        .routes(routes!(send::publish))
        .routes(routes!(topics::bind, topics::unbind))
        .routes(routes!(schedules::list_schedules))
        .routes(routes!(schedules::put_schedule, schedules::remove_schedule))
        .routes(routes!(overview::overview))
        .routes(routes!(status::me))
        .routes(routes!(status::doctor))
}

pub(crate) fn probes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(status::health))
        .routes(routes!(status::readiness))
        .routes(routes!(status::metrics))
}
