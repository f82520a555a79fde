#!/bin/sh
# Subscribe the examples that need no other server, and run a task manager for them on MQ_URL.
set -eu
: "${MQ_URL:?set it to the database to use}"
cd "$(dirname "$0")"

mq subscribe --channel orders demo.shop.ship
mq subscribe --channel orders demo.shop.bill
mq subscribe --channel reminders demo.shop.remind
mq subscribe --channel orders.raw pipeline.pipeline.drop_tests
mq subscribe --channel orders.real pipeline.pipeline.route
mq subscribe --channel orders.abroad pipeline.pipeline.to_customs_csv
mq subscribe --channel poll poller.poller.poll
mq send --channel poll --unique poll 0

exec taskmanager run --workers 2  # `exec`, so that it gets the signal to stop
