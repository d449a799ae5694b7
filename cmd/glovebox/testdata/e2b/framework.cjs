// OpenAI's Agents SDK, whose sandbox agents have an E2B client. The model is a script, and nothing is traced.
const { assert, test, e2b } = require("./sdk.cjs");
const { run, setTracingDisabled } = require("@openai/agents");
const { Manifest, SandboxAgent, shell } = require("@openai/agents/sandbox");
const { ScriptedModel, assistantMessage, functionCall, modelResponse } = require("@openai/agents/testing");
const { E2BSandboxClient } = require("@openai/agents-extensions/sandbox/e2b");

setTracingDisabled(true);

test("an agent's shell tool works on the files of its manifest", async () => {
  const model = new ScriptedModel([
    modelResponse([functionCall("exec_command", { cmd: "echo $(whoami) has $(cat notes/answer.txt)" }, { callId: "1" })]),
    modelResponse([assistantMessage("done")]),
  ]);
  const defaultManifest = new Manifest({ entries: { "notes/answer.txt": { type: "file", content: "42" } } });
  const agent = new SandboxAgent({ name: "tester", model, defaultManifest, capabilities: [shell()] });
  const result = await run(agent, "Go.", { sandbox: { client: new E2BSandboxClient() } });
  assert.equal(result.finalOutput, "done");
  assert.match(JSON.stringify(model.lastCall), /user has 42/);
  assert.deepEqual(await e2b.Sandbox.list().nextItems(), []);
});
