import pushsa


class Halfway(pushsa.Rule):
    def combine(self, state, messages, weights, drift, step):
        return (state + messages.mean(axis=0)) / 2 + step * drift(state)
