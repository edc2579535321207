from soda_state.commands import AckMessages, SendMessage


def reply(soda, repo):
    question = soda.call(SendMessage("Which port?", "human"), actor="ann")
    return SendMessage("8080", reply_to=question.id)


def ack(soda, repo):
    return AckMessages([soda.call(SendMessage("The API has changed", "all"), actor="ann").id])


SCENARIOS = {"message.send": reply, "message.ack": ack}
