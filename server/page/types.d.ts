// The types that the scripts share.

interface Tree {
  tag: string;
  props: Record<string, any>;
  children: (Tree | string)[];
}
type Content = Tree | string | number | false | null | undefined | Content[];
type Changes = Record<string, string | number | undefined>;
interface Answer<T> {
  data?: T;
  problem?: import("./server.js").Problem;
  at?: number;
  pending?: boolean;
}

// The server's answers, as far as the page reads them.

type Pairs = Record<string, string>;
type Metric = "bandwidth" | "latency";

interface Caller {
  role: "reader" | "user" | "admin";
  tenant: string;
}
interface Tenant {
  name: string;
  max_hosts?: number;
  pools: string[];
  held_hosts: number;
}
interface Cluster {
  name: string;
  snapshot: number;
  created: string;
  host_count: number;
  baseline?: number;
}
interface Listing<T> {
  items: T[];
  next?: number;
}
interface Snapshot {
  id: number;
  created: string;
  kind: string;
  host_count: number;
}
type Grade = "pass" | "remark" | "unknown" | "fail";
interface AcceptanceEntry {
  id: number;
  snapshot: number;
  created: string;
  verdict: Grade;
  summary: string;
}
interface Criterion {
  name: string;
  verdict: Grade;
  text: string;
  faults: { text: string; reproduce?: string }[];
}
interface Acceptance extends AcceptanceEntry {
  return: string[];
  checks: Criterion[];
  notes: string[];
}
interface Moment {
  snapshot: number;
  created: string;
}

interface Fault {
  kind: "host" | "pair" | "uplink";
  state: string;
  text: string;
  group?: string;
  hosts: string[];
  share?: number;
  absent?: Moment;
  began: Moment;
  ended?: Moment;
}
interface Line {
  chart: string;
  name: string;
  metric: Metric;
  values: (number | null)[];
}
interface Link {
  up_gbit?: number;
  down_gbit?: number;
  latency_us?: number;
  confidence?: number;
  origin?: string;
  members?: number;
  measured_at?: string;
}
interface Health extends Moment {
  summary: string;
  faults: Fault[];
  more_pairs: number;
  skipped: number;
  moments: Moment[];
  lines: Line[];
  host_count: number;
  rails: number;
  trust: string;
  conclusive: boolean;
  links: Record<string, number>;
  oldest_rate?: string;
  taken_with?: string;
  metrics: Metric[];
  notes: string[];
  ports?: (Link & { groups: string[] })[];
}

interface Switch extends Link {
  name: string;
  parent?: number;
}
interface Fabric {
  names: string[];
  gbit: (number | null)[];
  busy: number[];
  label_texts: string[];
  labels: number[][];
  switches: Switch[];
  rails: number;
  parents: number[];
  torus?: { size: number[]; hosts: number[] };
}
interface HeatMap {
  metric: Metric;
  row: number;
  column: number;
  span: number;
  side: number;
  hosts_per_block: number;
  highest: number;
  names: string[];
  order: number[];
  groups: { name: string; first: number; size: number }[];
  values: (number | null)[];
  origins: number[];
  origin_names: string[];
  from: number[];
  to: number[];
}
interface Host {
  name: string;
  health: string;
  health_reason?: string;
  busy?: boolean;
  identity?: string;
  gbit?: number;
  held: boolean;
  placement?: number;
  tenant?: string;
  labels?: Pairs;
  facts?: Pairs;
  aliases?: Pairs;
  nics?: { device?: string; address?: string }[];
  gpus?: { model?: string }[];
}

interface Finding {
  kind: string;
  verdict: string;
  cases: number;
  evidence: string[];
  hosts: string[];
  next_step?: string;
}
interface Diagnosis {
  layers: { findings: Finding[] }[];
}
interface Diff {
  degraded: { text: string }[];
  improved: { text: string }[];
  more_pairs: number;
  notes: string[];
  added: string[];
  removed: string[];
  regrouped: string[];
  before: { id: number };
  after: { id: number };
}

interface Reservation {
  id: number;
  cluster: string;
  tenant: string;
  snapshot: number;
  created: string;
  state: string;
  expires?: string;
  tags: Pairs;
  hosts: string[];
  spares: string[];
}
interface Placement extends Reservation {
  explanation?: string;
  relative?: boolean;
  step_seconds?: number | null;
  collision_seconds?: number | null;
  training_step_seconds?: number | null;
  basis?: string;
  slow_hosts?: number;
  notes?: string[];
  evidence?: Record<string, boolean | number>;
  left_out?: { host: string; reason: string }[];
  uplinks?: { switch: string; busy_share: number }[];
  bottleneck?: { switch?: string; host?: string };
  job?: { sizes_assumed?: boolean; parameters?: number };
}

interface Schema {
  type: string | string[];
  enum?: string[];
  description?: string;
  properties: Record<string, Schema>;
}
interface Operation {
  requestBody: { content: Record<string, { schema: Schema }> };
  parameters: { name?: string; schema: Schema }[];
}
interface Description {
  paths: Record<string, Record<string, Operation>>;
}

/** What every view of a cluster is drawn from. */
interface Scope {
  cluster: Cluster;
  caller: Caller;
}
