// The API's answers, as far as the dashboard reads them. Times are RFC 3339.

export type State = 'scheduled' | 'ready' | 'running' | 'dead' | 'done';
export type Role = 'send' | 'work' | 'read' | 'admin';
export type When = { in: string } | { at: string; tz: string };
export type Filter = { state: State | undefined; key: string | null };

export interface Me {
  roles: Role[];
  namespace: string;
}

export interface Queue extends Record<State, number> {
  name: string;
  oldest_due: string | null;
  paused: boolean;
  at: string;
  /** The states that this store cannot count. */
  uncounted?: State[];
  /** Null on a store that keeps no record of them. */
  workers: Worker[] | null;
  minutes: Minute[];
  stuck: Why | null;
}

export interface Worker {
  name: string;
  concurrency: number;
  seen: string;
  stopped: boolean;
  listening: boolean;
  done: number;
  failed: number;
}

export interface Minute {
  minute: number;
  claimed: number;
  done: number;
  failed: number;
  late_sum: number;
  late_max: number;
}

export interface Step {
  within: string | null;
  jobs: number;
}

export interface Job {
  id: string;
  address: string;
  queue: string;
  state: State;
  payload?: string;
  payload_base64?: string;
  key: string | null;
  priority: string;
  headers: Record<string, string>;
  due: string;
  sent_at: string;
  expires_at: string | null;
  attempt: number;
  last_error: string | null;
  errors?: { at: string; attempt: number; error: string; spent_attempt: boolean }[];
  ended_at?: string;
  worker?: string;
}

export interface Why {
  reason: string;
  why: string;
}

export interface Key {
  key: string;
  jobs: number;
  first: string;
  running: boolean;
  throttled_until: string | null;
}

export interface Setting {
  name: string;
  value: string;
  source: 'default' | 'listener' | 'declared' | 'operator';
}

export interface Schedule {
  name: string;
  queue: string;
  cron: string | null;
  tz: string | null;
  every: string | null;
  payload: string;
  next: string;
}

export interface Finding {
  level: 'ok' | 'warning' | 'problem';
  subject: string;
  found: string;
  advice: string | null;
}
