import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { defineConfig } from "@playwright/test";

/** The first of these commands that is installed. */
const installed = (...names: string[]): string =>
  execFileSync("sh", ["-c", `${names.map((name) => `command -v ${name} || `).join("")}echo ${names[0]}`], {
    encoding: "utf8",
  }).trim();

const chromium: string =
  process.env.FLAMEWATCH_TEST_CHROMIUM ?? installed("chromium", "chromium-browser", "google-chrome");
const firefox: string = process.env.FLAMEWATCH_TEST_FIREFOX ?? installed("firefox-esr", "firefox");

// In a locale that is not UTF-8, a browser cannot read a folder whose name is not ASCII.
process.env.LC_ALL = "C.UTF-8";

export default defineConfig({
  testDir: "tests",
  forbidOnly: true,
  workers: 1,
  reporter: "list",
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1280, height: 720 },
    actionTimeout: 30_000,
    screenshot: "only-on-failure",
  },
  projects: [
    {
      name: "chromium",
      testIgnore: "firefox.spec.ts",
      use: { launchOptions: { executablePath: chromium, args: ["--disable-quic"] } },
    },
    {
      name: "firefox",
      testMatch: "firefox.spec.ts",
      // This channel drives a stock Firefox over WebDriver BiDi.
      use: {
        browserName: "firefox",
        channel: "moz-firefox",
        launchOptions: {
          executablePath: firefox,
          downloadsPath: join(import.meta.dirname, "test-results/downloads"),
        },
      },
    },
  ],
});
