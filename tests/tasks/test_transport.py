def test_a_subscription_with_nothing_to_read_ends_the_connection_and_does_not_hang_the_worker(run_with_app):
    code = """
import kombu

with tasks.app.connection_for_read() as connection:
    channel = connection.default_channel
    commands = kombu.Queue("commands", kombu.Exchange("commands", type="fanout"))
    kombu.Consumer(channel, [commands], no_ack=True).consume()
    channel.connection.cycle._register_LISTEN(channel)
    channel._receive()
    print("subscribed")
    try:
        channel._receive()
    except connection.connection_errors as error:
        print(error)
"""
    assert run_with_app(code).stdout == "subscribed\nthe subscription to Celery's commands is out of step\n"
