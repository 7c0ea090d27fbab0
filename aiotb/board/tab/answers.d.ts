// What the routes of this package answer, for the type checker of `static/`.
// A route that cannot answer what the user chose gives `{ problem: string }` instead.

interface Answers {
  runs: RunsAnswer;
  keys: KeysAnswer;
  chart: ChartAnswer;
  differences: DifferencesAnswer;
  run: RunAnswer;
  timers: TimersAnswer;
  console: ConsoleAnswer;
  samples: SamplesAnswer;
  sample: SampleAnswer;
}

type Key = [name: string, split: string | null];

/** "NaN", "Infinity" and "-Infinity" come as texts. Null stands for no value. */
type Value = number | string | null;

// The table of runs

interface Column {
  id: string;
  title: string;
  kind: "name" | "state" | "metric" | "hparam";
  /** "↑" or "↓", for the way that is better. */
  arrow: string;
  meaning: string;
  /** Which way the first click sorts it. */
  descending: boolean;
}

interface Cell {
  text: string;
  /** The value in full. */
  title: string;
  /** What follows it in small print, such as a deviation. */
  aside: string;
  tone: "" | "good" | "bad";
}

/** A run, or a group with its runs as `members`. */
interface Row {
  name: string;
  /** The part of the name that differs from the others. */
  label: string;
  status: string;
  marks: { word: string; meaning: string }[];
  labels: string[];
  note: string | null;
  /** One for each column but the name. */
  cells: Cell[];
  members: Row[] | null;
}

/** A run or a group as the charts draw it, with its ticked runs. */
interface Line {
  name: string;
  label: string;
  runs: string[];
  rank?: number;
}

interface RunsAnswer {
  location: string;
  version: number;
  total: number;
  /** The runs that pass the filter, in order. `rows` may stop short of them. */
  listed: string[];
  /** The `label` of each of those. */
  listedLabels: string[];
  columns: Column[];
  sort: string;
  descending: boolean;
  rows: Row[];
  rowCount: number;
  lines: Line[];
  undrawn: number;
  metrics: Key[];
  ranked: Key | null;
  hparams: string[];
  /** Why the filter or the ranking has no answer. */
  refusal: string | null;
  /** What the filter's last term might become, each as the whole filter. */
  suggestions: { text: string; filter: string }[];
  /** Each group, as a baseline. */
  baselines: string[];
  notes: string[];
  unreadable: string[];
}

interface DifferencesAnswer {
  runs: { name: string; label: string; line: string }[];
  more: number;
  sections: { title: string; rows: { title: string; arrow: string; cells: Cell[] }[] }[];
  shared: number;
}

// Charts

interface KeysAnswer {
  keys: Key[];
  tables: Key[];
  /** The names that the search finds. */
  sections: { title: string; names: string[] }[];
  ranks: number[];
  isComplete: boolean;
}

interface Mark {
  kind: "gap" | "restart" | "stall";
  run: string;
  x: number;
  value: Value;
}

interface Curve {
  /** The name of its line or, among `seeds`, of its run. */
  line: string;
  key: Key;
  x: number[];
  y: Value[];
  raw: Value[] | null;
  deviations: Value[] | null;
  counts: number[] | null;
  seeds: Curve[];
  marks: Mark[];
  isThinned: boolean;
}

interface ChartAnswer {
  axis: string;
  axisTitle: string;
  unit: string | null;
  arrow: string;
  smoothing: number;
  curves: Curve[];
  usualRange: [number, number] | null;
  notes: string[];
}

// One run

interface Attempt {
  status: string;
  signal: string | null;
  error: string | null;
  host: string;
  rank: number;
}

interface Launch {
  status: string;
  started: number;
  ended: number | null;
  /** The hparams that differ from the launch before, such as "batch: 64 → 32". */
  changes: string[];
  origin: [name: string, value: string][];
  /** One for each rank, the troubled first. */
  attempts: Attempt[];
}

interface RunAnswer {
  path: string;
  status: string;
  headline: string;
  details: string[];
  damage: string[];
  labels: string[];
  note: string | null;
  hparams: [name: string, value: string][];
  launches: Launch[];
  stalls: { time: number; rank: number; title: string; stack: string }[];
  stallCount: number;
  ranks: number[];
  system: string[];
}

interface TimersAnswer {
  timers: { name: string; seconds: number | null; ranks: Value[]; slowest: number | null }[];
  ranks: number[];
}

interface ConsoleAnswer {
  lines: { number: number; rank: number; time: number; text: string }[];
  found: number;
  total: number;
}

// Samples

/** A run, a step, and a position among the rows of that step. */
type RowPlace = [run: string, step: number, position: number];

interface SampleCell {
  text: string;
  isCut: boolean;
  /** Addresses, if the cell holds images. */
  pictures: string[];
}

interface SamplesAnswer {
  steps: number[];
  /** The step of each run that is shown. */
  shown: (number | null)[];
  /** `side` is a position in the query's runs, or null if they share the column. */
  columns: { id: string; name: string; side: number | null; kind: "numeric" | "words" | "prose" }[];
  rows: { places: (RowPlace | null)[]; cells: SampleCell[] }[];
  found: number;
  total: number;
  match: string | null;
  names: string[];
  refusal: string | null;
}

interface SampleAnswer {
  cells: (SampleCell & { name: string })[];
}
