package store

// Statements lets the tests check every statement against both databases.
var Statements = statements
