<?php
// Works until its input ends. The test reads the call graph from here: a function reaches from its
// first line to the next one's, and each call is on a line that names the callee.
function fibonacci($n)
{
    if ($n < 2)
        return $n;
    $first = fibonacci($n - 1);
    return $first + fibonacci($n - 2);
}
function compare($one, $other)
{
    return $one['total'] <=> $other['total'];
}
function rank($orders)
{
    usort($orders, 'compare');
    return $orders;
}
function make_order($id)
{
    $name = str_repeat('ab', $id % 9);
    $total = crc32($name) % 1000;
    return ['id' => $id, 'name' => $name, 'total' => $total];
}
function some_orders($count)
{
    for ($id = 0; $id < $count; $id++)
        yield make_order($id);
}
function all_orders()
{
    yield from some_orders(40);
    yield from some_orders(60);
}
function check($order)
{
    if ($order['id'] % 16 == 0)
        throw new Exception('refused');
    return preg_match('/^(ab)+$/', $order['name']);
}
function serve()
{
    $orders = [];
    foreach (all_orders() as $order) {
        try {
            check($order);
            $orders[] = $order;
        } catch (Exception $refusal) {
            fibonacci(10);
        }
    }
    $ranked = rank($orders);
    return json_encode($ranked);
}
function work()
{
    stream_set_blocking(STDIN, false);
    echo "ready\n";
    do {
        $digest = md5(serve());
        if ($digest !== ($first ??= $digest))
            exit(1);
        fgets(STDIN);
    } while (!feof(STDIN));
}
work();
