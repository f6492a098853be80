// Clocks that run inside the page. A view counts as painted at the end of the first frame in which
// its panel says so and nothing on the page is waiting.
import type { Page } from "@playwright/test";

/** Milliseconds from the first `trigger` event that `act` causes until `panel` is painted. */
export async function toPaint(
  page: Page,
  trigger: string,
  panel: string,
  act: () => Promise<unknown>,
): Promise<number> {
  const clock = await page.evaluateHandle(
    ([trigger, panel]) => ({
      time: new Promise<number>((resolve) => {
        const onFrame = (start: number): void => {
          const isPainted =
            document.querySelector(`[data-painted="${panel}"]`) &&
            !document.querySelector("[aria-busy=true]");
          if (isPainted) setTimeout(() => resolve(performance.now() - start));
          else requestAnimationFrame(() => onFrame(start));
        };
        const onTrigger = (event: Event): number => requestAnimationFrame(() => onFrame(event.timeStamp));
        addEventListener(trigger, onTrigger, { capture: true, once: true });
      }),
    }),
    [trigger, panel],
  );
  await act();
  return clock.evaluate((clock) => clock.time);
}

export type Gesture = "drag" | "zoom" | "pan";

/** A second. `fresh` frames are those that show a new answer; in the others, the last one is moved. */
export type Rates = { frames: number; fresh: number };

/**
 * A gesture of two seconds in the timeline, with an event in each frame, as a mouse sends them.
 * A drag goes from a tenth of the width, where the button must be down, to nine tenths.
 */
export function frameRates(page: Page, gesture: Gesture): Promise<Rates> {
  return page.locator(".track-area canvas").evaluate(async (canvas, gesture) => {
    const { x, y, width } = canvas.getBoundingClientRect();
    const at = (share: number) => ({ clientX: x + share * width, clientY: y + 10, bubbles: true });
    const step = (from: number, to: number): Event[] => {
      if (gesture === "drag") return [new PointerEvent("pointermove", at(0.1 + 0.8 * to))];
      if (gesture === "pan")
        return [new WheelEvent("wheel", { ...at(0.5), deltaX: 2 * width * (to - from) })];
      // To a thousandth of the whole, and out again to a quarter.
      const depth = (share: number): number => 690 * (share < 0.5 ? 2 * share : 1.8 - 1.6 * share);
      const turn = depth(from) - depth(to);
      const notches = Math.ceil(Math.abs(turn) / 40);
      const notch = (): Event =>
        new WheelEvent("wheel", { ...at(0.2), ctrlKey: true, deltaY: turn / notches });
      return Array.from({ length: notches }, notch);
    };
    // The page keeps its socket to itself. Boxes and tracks are its only answers of a kilobyte.
    let hasAnswer = false;
    const onMessage = ({ data }: MessageEvent): void => {
      hasAnswer ||= data.byteLength > 1000;
    };
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (data) {
      this.addEventListener("message", onMessage);
      send.call(this, data);
    };
    const frame = (): Promise<number> => new Promise(requestAnimationFrame);
    const start = await frame();
    let [now, done, frames, fresh] = [start, 0, 0, 0];
    while (done < 1) {
      const share = Math.min((now - start + 16) / 2000, 1);
      for (const event of step(done, share)) canvas.dispatchEvent(event);
      now = await frame();
      [done, frames, fresh, hasAnswer] = [share, frames + 1, fresh + Number(hasAnswer), false];
    }
    WebSocket.prototype.send = send;
    while (document.querySelector("[aria-busy=true]")) await frame();
    return { frames: (1000 * frames) / (now - start), fresh: (1000 * fresh) / (now - start) };
  }, gesture);
}
