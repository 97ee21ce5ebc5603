#!/usr/bin/env node
// Loading takes a while, and a SIGHUP that nobody listens for ends the process. One that comes now needs no reload,
// since the policy is yet to be read.
if (process.argv[2] === 'serve') process.on('SIGHUP', () => {});

await import('./program.js');
