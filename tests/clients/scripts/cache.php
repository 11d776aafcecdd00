<?php
// Usage: cache.php HOST PORT text|binary. Prints what the memcached extension returned, as JSON.
[, $host, $port, $protocol] = $argv;
$cache = new Memcached();
$cache->setOption(Memcached::OPT_BINARY_PROTOCOL, $protocol === 'binary');
$cache->setOption(Memcached::OPT_TCP_NODELAY, true);
$cache->setOption(Memcached::OPT_COMPRESSION, false);
$cache->addServer($host, (int) $port);

$values = ['int' => 7, 'float' => 1.5, 'bool' => true, 'array' => ['a' => [1]], 'text' => 'b'];
$cache->setMulti($values);
$cache->append('text', 'c');
$cache->prepend('text', 'a');
$seen['values'] = $cache->getMulti([...array_keys($values), 'missing']);
$seen['add'] = [$cache->add('new', 1), $cache->add('new', 2)];

$token = $cache->get('new', null, Memcached::GET_EXTENDED)['cas'];
$seen['cas'] = [$cache->cas($token, 'new', 3), $cache->cas($token, 'new', 4), $cache->get('new')];
$seen['counter'] = [$cache->increment('int', 3), $cache->decrement('int'), $cache->get('int')];
$seen['touch'] = [$cache->touch('new', 100), $cache->touch('missing', 100)];
$seen['delete'] = [$cache->delete('new'), $cache->delete('new')];

$cache->set('large', str_repeat('x', 2 << 20));
$seen['too_large'] = $cache->getResultCode() === Memcached::RES_E2BIG;
$seen['version'] = array_values($cache->getVersion());
$seen['items'] = array_values($cache->getStats())[0]['curr_items'];
echo json_encode($seen);
