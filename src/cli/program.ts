import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { PolicyError, printable } from '../policy/problems.js';
import { checkCommand } from './check/index.js';
import { demoCommand } from './demo/index.js';
import { explainCommand } from './explain.js';
import { initCommand } from './init.js';
import { replayCommand } from './replay.js';
import { serveCommand } from './serve.js';
import { simulateCommand } from './simulate.js';
import { tuneCommand } from './tune/index.js';

const FAILED = 1;
const BAD_INPUT = 2;

const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<
  string,
  string
>;
const program = new Command('fairlane').description(`${description}.`).version(`${version}`).exitOverride();
const commands = [
  demoCommand(),
  serveCommand(),
  initCommand(),
  checkCommand(),
  explainCommand(),
  simulateCommand(),
  replayCommand(),
  tuneCommand(),
];
for (const command of commands) program.addCommand(command.exitOverride());

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    // Commander has said it already.
    process.exitCode = error.exitCode === 0 ? 0 : BAD_INPUT;
  } else if (error instanceof PolicyError) {
    console.error(error.message);
    process.exitCode = BAD_INPUT;
  } else {
    console.error(`error: ${printable((error as Error).message)}`);
    process.exitCode = FAILED;
  }
}
