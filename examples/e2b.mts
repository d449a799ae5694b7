// Written for E2B. It runs on Glovebox when three variables say so: see docs/e2b.md.
import { Sandbox } from "@e2b/code-interpreter";

const sandbox: Sandbox = await Sandbox.create();
await sandbox.files.write("totals.txt", "20\n22\n");
console.log((await sandbox.commands.run("whoami; wc -l totals.txt")).stdout.trim());
console.log((await sandbox.runCode("sum(map(int, open('totals.txt')))")).text);
await sandbox.kill();
