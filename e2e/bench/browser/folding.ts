// What folding and findings add to the first paint.
import { readFileSync } from "node:fs";
import { painted } from "../../tests/dashboard.ts";
import { check, type Figures, firstMatch, withPage, withServer } from "./rig.ts";
import { toPaint } from "./timing.ts";

type Job = { binary: string; path: string; isPlain: boolean };

/**
 * From the start of the upload. The page is sent to the profile by its address, which alone can turn
 * folding off before the first paint. Findings are asked for after that paint in either case.
 */
export function firstView({ binary, path, isPlain }: Job): Promise<Figures> {
  return withServer(binary, ["--no-open", "--port", "0"], (server) =>
    withPage(async (page) => {
      const link = await firstMatch(server.stdout, /http:\S+/);
      await page.goto(link);
      await page.locator("input[type=file]").first().waitFor({ state: "attached" });
      const [body, start] = [readFileSync(path), performance.now()];
      const upload = await fetch(link.replace("/?", "/api/profiles?name=input&"), { method: "POST", body });
      const address = `#profile=${(await upload.json()).id}&unfolded=${isPlain}`;
      const read = performance.now() - start;
      const go = () => page.evaluate((address) => location.assign(address), address);
      const open = read + (await toPaint(page, "popstate", "flame-graph", go));
      await painted(page, "findings").getByRole("link").first().waitFor();
      const found = performance.now() - start;
      const chip = isPlain ? "Every frame shown" : "Frames folded";
      check(await page.getByRole("button", { name: chip }).isVisible(), `no chip says "${chip}"`);
      return { open, found };
    }),
  );
}
