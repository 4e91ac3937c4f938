// What the script makes of the data that `types.d.ts` describes.

/** In nanoseconds since the trace began. */
interface Span {
  start: number;
  end: number;
}

type PackedTimes = Pick<PackedMarks, "start_steps" | "lengths">;

/** `reach` is the latest end so far, which unlike `end` never falls. */
type Times = Record<"start" | "end" | "reach", Float64Array>;

/** An absent call or epoch is NaN. */
type Lane = Omit<PackedLane, "bars"> & PackedBars & Times & Record<"call" | "epoch", Float64Array>;

interface Bar {
  lane: Lane;
  index: number;
}

type Marks = PackedMarks & Times;

/** What a plot shows. `top` and `bottom` are fractions of its whole height. */
interface Viewport extends Span {
  width: number;
  height: number;
  top: number;
  bottom: number;
  x(time: number): number;
  time(x: number): number;
}

type Child = Node | string | null | undefined | false;
