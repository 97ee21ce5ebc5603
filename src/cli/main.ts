#!/usr/bin/env node
// Loading takes a while, and a SIGHUP that nobody listens for ends the process. One that comes now needs no reload,
// since the policy is yet to be read.
if (process.argv[2] === 'serve') process.on('SIGHUP', () => {});

const { run } = await import('./program.js');
const code = await run(process.argv.slice(2));
// A command may have set a code of its own.
process.exitCode ??= code;
