<?php
// bugs.php CALLER HOW LIBRARY
[, $caller, $how, $library] = $argv;
$c = FFI::cdef("int store(const char *); size_t strlen(const char *);", $library);
$name = $how == "library" ? "store" : "strlen";

function checkout($c, $name) {
    $c->$name(null);
}

function refund($c, $name) {
    $c->$name(null);
}

$caller($c, $name);
