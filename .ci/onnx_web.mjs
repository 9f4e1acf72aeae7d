// Runs ONNX files in onnxruntime-web for onnx_web.py: one request and one reply a line, as JSON.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
const read = { float64: Number, string: String };

for await (const line of createInterface({ input: process.stdin })) {
  const { path, inputs } = JSON.parse(line);
  const reply = {};
  try {
    const session = await ort.InferenceSession.create(readFileSync(path), { logSeverityLevel: 4 });
    const feeds = Object.entries(inputs).map(([name, { type, cells, shape }]) => [
      name,
      new ort.Tensor(type, cells.map(read[type]), shape),
    ]);
    const found = await session.run(Object.fromEntries(feeds));
    reply.outputs = {};
    for (const [name, { type, data, dims }] of Object.entries(found)) {
      reply.outputs[name] = { type, cells: Array.from(data, String), shape: dims };
    }
    await session.release();
  } catch (error) {
    reply.error = String(error);
  }
  console.log(JSON.stringify(reply));
}
