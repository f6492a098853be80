// Runs one job of browser.py, given as JSON, and prints its figures as JSON.
import { live } from "./live.ts";
import { explore, speedscope, startUp } from "./viewing.ts";

const JOBS = { explore, live, speedscope, startUp };

const job = JSON.parse(process.argv[2]);
console.log(JSON.stringify(await JOBS[job.name as keyof typeof JOBS](job)));
