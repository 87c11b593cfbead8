from smythe_temporal.spec.provider import Message, once_for_each


def test_a_result_is_kept_for_its_own_message_and_no_longer():
    asked = []
    text_of = once_for_each(lambda message: asked.append(message.text) or message.text)
    first = Message(role="user", text="first")
    copy = first.model_copy(update={"text": "copy"})
    assert [text_of(each) for each in (first, copy, first)] == ["first", "copy", "first"]
    assert asked == ["first", "copy"]
    # Each of these is freed at once, so the next may get its address.
    assert all(text_of(Message(role="user", text=str(n))) == str(n) for n in range(100))
