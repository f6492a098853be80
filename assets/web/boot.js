// A file of its own, since the content security policy allows no inline script.
import start from "/flamewatch.js";

await start();
