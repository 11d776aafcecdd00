<?php
// Usage: all_keys.php HOST PORT. Prints the result of getAllKeys as JSON.
$cache = new Memcached();
$cache->addServer($argv[1], (int) $argv[2]);
echo json_encode($cache->getAllKeys());
