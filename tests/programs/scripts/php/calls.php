<?php
// calls.php SCENE crash|wait: prints its own stack, then dies or waits there. Under FPM the two
// words are parameters of the request.
namespace Shop;

function stop(bool $now)
{
    if (!$now)
        return;
    $trace = json_encode([__LINE__ + 3, debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS)]);
    file_put_contents($_SERVER['TRACE_TO'] ?? 'php://stdout', "$trace\nready\n");
    $crashes = ($_SERVER['ENDING'] ?? $_SERVER['argv'][2]) == 'crash';
    $crashes ? \posix_kill(getmypid(), 11) : \fgets(STDIN);
}

class Base
{
    function inherited($now)
    {
        static::größe($now);
    }
}

class Cart extends Base
{
    static function größe($now)
    {
        $closure = function () use ($now) {
            stop($now);
        };
        $closure();
    }

    function __call($name, $arguments)
    {
        $this->inherited($arguments[0]);
    }
}

class Guard
{
    function __construct(private bool $now)
    {
    }

    function __destruct()
    {
        stop($this->now);
    }
}

function methods($now)
{
    (new Cart)->absent($now);
}

function callbacks($now)
{
    array_map(function ($now) {
        $pair = [1, 2];
        usort($pair, fn ($one, $other) => (int)stop($now));
    }, [$now]);
}

function anonymous($now)
{
    $object = new class {
        function __invoke($now)
        {
            stop($now);
        }
    };
    $object($now);
}

function delegate($depth, $now)
{
    yield 1;
    if ($depth)
        yield from delegate($depth - 1, $now);
    else
        stop($now);
    yield 2;
}

function outer_generator($now)
{
    yield from delegate(2, $now);
}

function generators($now)
{
    foreach (outer_generator($now) as $value);
}

function files($now)
{
    require __DIR__ . '/included.php';
}

function destructors($now)
{
    array_map(function ($now) {
        $guard = new Guard($now);
    }, [$now]);
}

function exceptions($now)
{
    try {
        array_merge([new Guard($now)],
            [intdiv(1, 0)]);
    } catch (\Error $error) {
    }
}

function handlers($now)
{
    set_error_handler(fn () => stop($now));
    $copy = $undefined;
    restore_error_handler();
}

function fibers($now)
{
    $fiber = new \Fiber(function () use ($now) {
        \Fiber::suspend();
        callbacks($now);
    });
    $fiber->start();
    $fiber->resume();
}

function recursion($now, $depth = 20)
{
    $depth ? array_map(__FUNCTION__, [$now], [$depth - 1]) : stop($now);
}

$scene = 'Shop\\' . ($_SERVER['SCENE'] ?? $argv[1]);
for ($round = 300; $round >= 0; $round--) // the tracing JIT needs to see it run
    $scene($round == 0);
