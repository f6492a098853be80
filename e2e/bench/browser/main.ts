// Runs one job of browser.py, given as JSON, and prints its figures as JSON.
import { firstView } from "./folding.ts";
import { live } from "./live.ts";
import { explore, reopen, speedscope, startUp } from "./viewing.ts";

const JOBS = { explore, firstView, live, reopen, speedscope, startUp };

const job = JSON.parse(process.argv[2]);
console.log(JSON.stringify(await JOBS[job.name as keyof typeof JOBS](job)));
