#!/usr/bin/env node
console.log(require('./banner')(process.argv[2]));
